import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import manifest from "../../package.json" with { type: "json" };
import { NodeReporter } from "../cluster/node-reporter.ts";
import { openSource } from "../cluster/open.ts";
import type { Source } from "../cluster/source.ts";
import { CniError } from "../cni/error.ts";
import { handleCni } from "../cni/handler.ts";
import type { AddRequest } from "../cni/request.ts";
import { SOCKET_NAME, type WireAnswer, type WireRequest } from "../cni/wire.ts";
import { findUnderlay } from "../datapath/underlay.ts";
import { listenLocally } from "../host/local-socket.ts";
import type { Logger } from "../host/log.ts";
import type { Attachment } from "../model/attachment.ts";
import { CAUSES, describeProblem, type Problem } from "../model/causes/index.ts";
import { UsageError } from "../model/errors.ts";
import type { Pod } from "../model/objects.ts";
import { assemble, type Parts } from "./assembly.ts";
import { STATUS_COMMAND, YIELD_COMMAND } from "./client.ts";
import { CrashWatch, recordOwnCrash } from "./crash-watch.ts";
import { Duty } from "./duty.ts";
import { asProblem } from "./failure.ts";
import { HandOver } from "./hand-over.ts";
import { HostChecks } from "./host-checks.ts";
import type { HttpListener } from "./listener.ts";
import { openLog } from "./logging.ts";
import { Metrics } from "./metrics.ts";
import type { AgentOptions } from "./options.ts";
import { podProblems } from "./pod-problems.ts";
import { Reporting } from "./reporting.ts";
import { RequestServer } from "./request-server.ts";
import { requirePrivileges } from "./requirements.ts";
import type { AgentStatus } from "./status.ts";

/** How long an ADD waits for an agent that is still starting. */
const ADMISSION_MS = 10_000;
const REPORT_MS = 1000;

/** Runs until it is killed. Stopping removes nothing, so there is no shutdown to speak of. */
export async function runAgent(options: AgentOptions): Promise<never> {
  // Pods start too seldom for V8 to find their path hot, so it would stay interpreted.
  for (const flag of ["--always-sparkplug", "--no-lazy-feedback-allocation"]) setFlagsFromString(flag);
  const log = openLog(options);
  // As the first process of a container it would otherwise ignore these.
  for (const signal of ["SIGTERM", "SIGINT"] as const) process.on(signal, () => process.exit(0));
  const crash = (error: unknown): never => {
    const { cause, detail } = asProblem(error);
    const stack = cause === "reconcile-failed" && error instanceof Error ? error.stack : undefined;
    log.fatal({ cause, remedy: CAUSES[cause].remedy, stack }, detail);
    process.exit(1);
  };
  process.on("uncaughtException", crash);
  try {
    requirePrivileges();
    log.info({ version: manifest.version, datapath: options.datapath, routing: options.routing }, "Starting");
    recordOwnCrash(options.runDir, log);
    const { source, client } = await openSource({
      ...options,
      cacheDirectory: join(options.stateDir, "manifests"),
      log,
    });
    return await new Agent(options, source, new NodeReporter(client, options.nodeName, "holdfast", log), log).run();
  } catch (error) {
    if (error instanceof UsageError) throw error;
    return crash(error);
  }
}

class Agent {
  private readonly metrics = new Metrics(() => this.status());
  private readonly metricsPort: HttpListener | undefined;
  private readonly reporting: Reporting;
  private readonly parts: Parts;
  private readonly checks: HostChecks;
  private readonly crashes: CrashWatch;
  private readonly duty: Duty;
  private readonly handOver: HandOver;
  /** Stays true on standby: the DaemonSet would delete an old pod that stopped being ready. */
  private hasServed = false;

  constructor(
    private readonly options: AgentOptions,
    private readonly source: Source,
    node: NodeReporter,
    private readonly log: Logger,
  ) {
    const { metrics } = this;
    this.reporting = new Reporting(log, node, metrics);
    this.parts = assemble(
      options,
      { source, log, metrics },
      { repaired: (repair) => this.reporting.repaired(repair), passEnded: (seconds) => this.passEnded(seconds) },
    );
    const { reconciler, nodes } = this.parts;
    const server = new RequestServer(join(options.runDir, SOCKET_NAME), (request) => this.answer(request));
    this.metricsPort = options.metricsPort ? metrics.listener(options.metricsPort) : undefined;
    this.checks = new HostChecks(this.parts, metrics.registry);
    this.crashes = new CrashWatch(options.runDir);
    this.duty = new Duty(this.parts, server, this.checks, this.metricsPort, log);
    const role = {
      prepared: () => reconciler.synced && !!nodes.current().local && !this.obstacle() && !this.parts.paused(),
      programmed: () => reconciler.programmed,
      failure: () => reconciler.failure(),
      start: () => {
        // Before the first pass, which may crash this agent as it did the last.
        this.crashes.collect();
        if (this.crashes.problems().length > 0) this.report();
        return this.duty.start();
      },
      stop: () => this.duty.stop(),
    };
    this.handOver = new HandOver(options.runDir, role, log);
  }

  async run(): Promise<never> {
    const { probeSocket } = this.options;
    const { reconciler } = this.parts;
    if (probeSocket)
      await listenLocally(probeSocket, (socket) => socket.resume().end(this.hasServed ? "ready" : "live"));
    void this.source.start().then(() => {
      this.log.info("Listed every kind of object");
      reconciler.synced = true;
      reconciler.loop.wake();
    });
    setInterval(() => this.report(), REPORT_MS);
    return this.handOver.run();
  }

  private passEnded(seconds: number): void {
    this.metrics.passes.observe(seconds);
    if (!this.parts.reconciler.programmed) return;
    // An ADD may be waiting for this pass.
    setImmediate(() => this.duty.renewWatches());
    if (this.hasServed) return;
    this.hasServed = true;
    this.duty.beat();
    this.log.info({ pods: this.parts.pods.attached.size }, "Ready");
    this.report();
  }

  private async answer(request: WireRequest): Promise<WireAnswer | undefined> {
    const { command, containerId } = request;
    const { pods, deferred, reconciler } = this.parts;
    if (command === STATUS_COMMAND) return { ok: true, text: JSON.stringify(this.status()) };
    if (command === YIELD_COMMAND) {
      this.handOver.requestYield();
      return { ok: true, text: "" };
    }
    // Left unanswered, the plugin goes by how long ago an agent last could add pods.
    if (command === "STATUS" && !reconciler.programmed) return undefined;
    const stop = this.metrics.cniCalls.startTimer();
    const answer = await handleCni(
      { pods, deferred, admit: (add) => this.admit(add), lookUpPod: (attachment) => this.lookUpPod(attachment) },
      request,
    );
    const milliseconds = Math.round(stop({ command, outcome: answer.ok ? "ok" : "error" }) * 1e4) / 10;
    const fields = { command, containerId, args: request.args, milliseconds, answer: answer.text.trim() || undefined };
    if (!answer.ok) this.log.warn(fields, `${command} failed`);
    // After the answer has gone, since the runtime is waiting.
    else if (command !== "STATUS" && command !== "CHECK") setImmediate(() => this.log.info(fields, `${command} done`));
    return answer;
  }

  private async admit(request: AddRequest): Promise<void> {
    const { reconciler, localPods } = this.parts;
    for (const deadline = performance.now() + ADMISSION_MS; !reconciler.programmed; await sleep(10)) {
      if (performance.now() < deadline) continue;
      const [problem] = this.problems();
      const reason = problem ? `${problem.cause}: ${describeProblem(problem)}` : "it is still listing objects";
      throw new CniError("retryLater", `the Holdfast agent is not ready: ${reason}`);
    }
    await localPods.resolve(request);
  }

  private async lookUpPod(attachment: Attachment): Promise<Pod | undefined> {
    const { reconciler, localPods } = this.parts;
    if (!reconciler.synced) throw new CniError("retryLater", "the Holdfast agent has not listed the pods yet");
    return localPods.lookUp(attachment);
  }

  /** What would make a take-over fail, as far as that can be seen without writing. */
  private obstacle(): Problem | undefined {
    const { nodes, pods } = this.parts;
    const { local } = nodes.current();
    try {
      if (local) findUnderlay(pods.context.socket, local, this.options.routing);
      return pods.context.datapath.obstacle?.();
    } catch (error) {
      return asProblem(error);
    }
  }

  private problems(): Problem[] {
    const { reconciler, nodes, desired, pods } = this.parts;
    const plan = reconciler.synced ? nodes.current() : undefined;
    const pauseEnd = this.parts.pauseEnd();
    const paused: Problem[] = pauseEnd
      ? [{ cause: "repairs-paused", detail: `Repairs are paused until ${pauseEnd.toISOString()}` }]
      : [];
    return [
      ...paused,
      ...reconciler.problems(),
      ...(plan && !this.handOver.active && !this.hasServed ? [this.obstacle() ?? []].flat() : []),
      ...(plan?.problems ?? []),
      ...this.source.problems(),
      ...podProblems(pods, plan?.local),
      ...pods.context.allocator.problems(),
      ...(pods.context.datapath.problems?.() ?? []),
      ...desired.features.flatMap((feature) => feature.problems?.() ?? []),
      ...(this.metricsPort?.problems() ?? []),
      ...(this.handOver.active ? this.checks.problems() : []),
      ...this.crashes.problems(),
    ];
  }

  private report(): void {
    if (this.handOver.active) this.crashes.collect();
    this.reporting.update(this.problems(), { active: this.handOver.active, ready: this.parts.reconciler.programmed });
  }

  private status(): AgentStatus {
    const { reconciler, nodes, network, pods } = this.parts;
    const plan = reconciler.synced ? nodes.current() : undefined;
    this.report();
    return {
      schemaVersion: 1,
      node: this.options.nodeName,
      version: manifest.version,
      pid: process.pid,
      startedAt: new Date(performance.timeOrigin).toISOString(),
      synced: reconciler.synced,
      ready: reconciler.programmed,
      datapath: this.options.datapath,
      ovsDatapathType: pods.context.datapath.variant ?? null,
      routing: this.options.routing,
      mtu: network.underlay?.mtu ?? null,
      tunnelAddresses: plan?.local?.tunnelAddresses ?? [],
      subnets: pods.context.allocator.usage(),
      peers: plan?.peers.length ?? 0,
      pods: [...pods.attached.values()].map(({ attachment: { namespace, podName, id, addresses } }) => ({
        namespace,
        name: podName,
        link: id,
        addresses,
      })),
      problems: this.reporting.problems(),
      repairs: this.reporting.repairs,
    };
  }
}
