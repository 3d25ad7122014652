import { type ChildProcess, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { rmSync } from "node:fs";
import type { Server } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { SOCKET_NAME } from "../../cni/wire.ts";
import { ovsRunDirectory } from "../../datapath/ovs/daemons.ts";
import { askLocally, listenLocally } from "../../host/local-socket.ts";
import { createLogger, type Logger } from "../../host/log.ts";
import { findProgram } from "../../host/programs.ts";
import { waitFor } from "../../host/wait.ts";
import { errorMessage, UsageError } from "../../model/errors.ts";
import { HandOver, type Role } from "../role/hand-over.ts";
import { roleLockIn } from "../role/role-lock.ts";
import { PortSockets } from "./port-sockets.ts";

const PROGRAMS = ["ovsdb-tool", "ovsdb-server", "ovs-vswitchd"];
const RESTART_MS = 200;
const START_MS = 30_000;
/** A bad build may start, and crash once it is given ports and flows. The daemons count as up only after this. */
const STEADY_MS = 2000;

/**
 * Runs ovsdb-server and ovs-vswitchd for the DaemonSet. Two pods share a node during an upgrade, and pass the daemons
 * on as two agents do: the old ones stop only once the new pod is running, and come back if the new ones fail.
 */
export async function superviseOvs(probeSocket: string | undefined): Promise<never> {
  const missing = PROGRAMS.filter((name) => !findProgram(name));
  if (missing.length > 0)
    throw new UsageError(`There is no ${missing.join(", ")}. Build the image with \`npm run image -- --with-ovs\`.`);
  const log = createLogger({ component: "ovs" });
  const directory = ovsRunDirectory();
  const meetingPlace = join(directory, "holdfast");
  const role: DaemonPair = new DaemonPair(directory, log, () =>
    listenLocally(join(meetingPlace, SOCKET_NAME), (socket) => {
      socket.resume().end();
      handOver.requestYield();
    }),
  );
  const handOver = new HandOver(roleLockIn(meetingPlace), role, log);
  // A pod that stands by stays Ready, or Kubernetes would delete it before its successor has proved itself.
  if (probeSocket) await listenLocally(probeSocket, (socket) => socket.resume().end(role.hasServed ? "ready" : "live"));
  process.once("SIGTERM", () => void role.stop().then(() => process.exit(0)));
  return handOver.run();
}

/** One start of the two daemons. */
interface Run {
  readonly daemons: ChildProcess[];
  steady: boolean;
}

class DaemonPair implements Role {
  hasServed = false;
  private serving = false;
  private lastFailure: string | undefined;
  private term = new AbortController();
  private running: Promise<unknown> = Promise.resolve();
  private listener: Server | undefined;
  private readonly portSockets = new PortSockets();

  constructor(
    private readonly directory: string,
    private readonly log: Logger,
    private readonly listenForSuccessor: () => Promise<Server>,
  ) {}

  prepared = (): boolean => true;
  ready = (): boolean => this.serving;
  failure = (): string | undefined => this.lastFailure;

  async start(): Promise<void> {
    this.term = new AbortController();
    this.serving = false;
    this.lastFailure = undefined;
    this.listener = await this.listenForSuccessor();
    this.running = this.keepRunning(this.term.signal);
  }

  /** SIGKILL, because a daemon that exits cleanly may delete ports and links. */
  async stop(): Promise<void> {
    this.listener?.close();
    this.term.abort();
    await this.running;
    this.portSockets.release();
  }

  private async keepRunning(signal: AbortSignal): Promise<void> {
    const stopped = once(signal, "abort");
    while (!signal.aborted) {
      const run: Run = { daemons: [], steady: false };
      const failure = await Promise.race([this.runOnce(run, signal).catch(errorMessage), stopped]);
      this.portSockets.refresh();
      await Promise.all(run.daemons.map((daemon) => daemon.kill("SIGKILL") && once(daemon, "exit")));
      if (signal.aborted) return;
      if (failure !== this.lastFailure) this.log.error({ cause: "ovs-unavailable" }, `${failure}`);
      this.lastFailure = `${failure}`;
      // Pods have no network while the daemons are down, so only repeated failures are backed off.
      if (!run.steady) await sleep(RESTART_MS);
    }
  }

  /** Resolves, with the reason, when either daemon exits. */
  private async runOnce(run: Run, signal: AbortSignal): Promise<string> {
    const { daemons } = run;
    const path = (name: string): string => join(this.directory, name);
    if (await answers(path("db.sock"))) return "This node runs an Open vSwitch of its own. Use that, or stop it";
    signal.throwIfAborted();
    this.prepareDatabase(path("conf.db"));
    const launch = async (program: string, ...args: string[]): Promise<string> => {
      const flags = ["-vconsole:info", "-vsyslog:off", `--unixctl=${path(`${program}.ctl`)}`];
      const daemon = spawn(program, [...args, ...flags], {
        env: { ...process.env, OVS_RUNDIR: this.directory },
        stdio: "inherit",
      });
      daemons.push(daemon);
      if (program === "ovs-vswitchd") this.portSockets.follow(daemon);
      const [status, killedBy] = await once(daemon, "exit");
      return `${program} exited with ${status ?? killedBy}`;
    };
    const gone = (): boolean =>
      daemons.some((daemon) => daemon.killed || daemon.exitCode !== null || daemon.signalCode !== null);
    const up = (socket: string): Promise<unknown> =>
      waitFor(socket, async () => gone() || (await answers(path(socket))), { timeoutMs: START_MS, intervalMs: 5 });

    const database = launch("ovsdb-server", path("conf.db"), `--remote=punix:${path("db.sock")}`);
    // ovs-vswitchd would wait a whole second before dialling again.
    await up("db.sock");
    if (gone()) return database;
    const exited = Promise.race([database, launch("ovs-vswitchd", `unix:${path("db.sock")}`)]);
    await up("ovs-vswitchd.ctl");
    await Promise.race([exited, sleep(STEADY_MS)]);
    if (gone()) return exited;
    this.portSockets.refresh();
    [run.steady, this.serving, this.hasServed, this.lastFailure] = [true, true, true, undefined];
    this.log.info("Open vSwitch is up");
    return exited;
  }

  /** The agent can rebuild all that the database holds, so one that this version cannot use is replaced. */
  private prepareDatabase(file: string): void {
    const tool = (...args: string[]): string | undefined => {
      const { status, stdout } = spawnSync("ovsdb-tool", [...args, file], { encoding: "utf8" });
      return status === 0 ? stdout.trim() : undefined;
    };
    if (tool("needs-conversion") === "no" || tool("convert") !== undefined) return;
    rmSync(file, { force: true });
    if (tool("create") === undefined) throw new Error(`Cannot create ${file}`);
  }
}

/** Both daemons speak JSON-RPC, and answer even a method that they do not know. */
function answers(socket: string): Promise<boolean> {
  return askLocally(socket, '{"id":0,"method":"echo","params":[]}', 1000).then(Boolean, () => false);
}
