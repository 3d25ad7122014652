import { installCni, isInstalled } from "../cni/installation.ts";
import { discoverPods, repairPodLinks } from "../cni/pod-repair.ts";
import type { Pods } from "../cni/pods.ts";
import { TUNNEL } from "../datapath/tunnel.ts";
import { raiseLoopback } from "../datapath/underlay.ts";
import { findLink } from "../kernel/links.ts";
import type { NftTable } from "../kernel/nftables/table.ts";
import { describeProblem, type Problem } from "../model/causes/index.ts";
import { ProblemError } from "../model/errors.ts";
import type { LocalNode } from "../model/local-node.ts";
import type { NodePlan } from "../plan/nodes.ts";
import type { Desired } from "./desired.ts";
import { asProblem } from "./failure.ts";
import { changed, type Network, type Outcome } from "./network.ts";
import type { NodeView } from "./node-view.ts";
import type { AgentOptions } from "./options.ts";
import { PassLoop } from "./pass-loop.ts";
import { AREAS, type Area, Suspicions } from "./suspicions.ts";

const [FIRST_RETRY_MS, LONGEST_RETRY_MS] = [50, 2000];
const PAUSE_POLL_MS = 500;
const NOTHING: Outcome = { changes: [], problems: [] };

type TableEdit = Parameters<NftTable["suspect"]>[0];

export interface ReconcilerParts {
  readonly options: AgentOptions;
  readonly nodes: NodeView;
  readonly desired: Desired;
  readonly table: NftTable;
  readonly network: Network;
  readonly pods: Pods;
  paused(): boolean;
  repaired(repair: Problem): void;
  passEnded(seconds: number): void;
}

/** Plan, read, diff, apply. Starting, taking over and repairing are all this same pass. */
export class Reconciler {
  readonly loop = new PassLoop(() => this.pass());
  /** Every watched kind has been listed. Until then nothing is programmed or pruned. */
  synced = false;
  /** Everything has matched the plan at least once since this agent became the writer. */
  programmed = false;
  private writing = false;
  private readonly suspicions = new Suspicions();
  /** Areas that the plan has moved ahead of, or whose last try failed. */
  private readonly outdated = new Set<Area>();
  private readonly failures = new Map<Area, Problem>();
  private readonly findings = new Map<Area, readonly Problem[]>();
  private edits: TableEdit[] = [];
  private culprit: string | undefined;
  private applied: NodePlan | undefined;
  /** For each failed area: how long it waits, and until when, unless something new is known about it. */
  private readonly retries = new Map<Area, { waitMs: number; at: number }>();
  /** The node had no pod network when this agent became the writer, as after a reboot. There is no edit to spare. */
  private bare = false;

  constructor(private readonly parts: ReconcilerParts) {}

  setWriting(writing: boolean): void {
    this.writing = writing;
    this.programmed = false;
    this.bare = !findLink(this.parts.pods.context.socket, TUNNEL);
    this.failures.clear();
    this.retries.clear();
    this.parts.table.suspect();
    for (const area of AREAS) this.outdate(area);
  }

  outdate(area: Area): void {
    this.outdated.add(area);
    this.loop.wake();
  }

  suspect(area: Area): void {
    this.suspicions.raise(area);
    this.loop.wakeIn(this.suspicions.nextInMs());
  }

  suspectTable(edit: TableEdit): void {
    const MANY = 1000;
    if (this.edits.length < MANY) this.edits.push(edit);
    else this.edits[0] = undefined;
    this.suspect("ruleset");
  }

  /** Names whoever made the edits reported since the last call. */
  blame(culprit: string): void {
    this.culprit = culprit;
  }

  /** Resolves once the kernel holds all that has been announced, and gives the MTU for pods. */
  async commit(): Promise<number> {
    // However often the table has been damaged, a pod must not start while its policy may be missing.
    this.suspicions.hasten("ruleset");
    await this.loop.next();
    const mtu = this.parts.network.underlay?.mtu;
    const failure = this.failures.get("ruleset");
    if (failure) throw new ProblemError(failure.cause, failure.detail);
    if (!mtu || !this.programmed) throw new ProblemError("reconcile-failed", "The node's network is not programmed");
    return mtu;
  }

  problems(): Problem[] {
    return [...this.failures.values(), ...[...this.findings.values()].flat(), ...this.suspicions.problems()];
  }

  failure(): string | undefined {
    const [first] = [...this.failures.values(), ...(this.parts.pods.context.datapath.problems?.() ?? [])];
    return first && describeProblem(first);
  }

  private async pass(): Promise<void> {
    const started = performance.now();
    const { nodes, desired, pods } = this.parts;
    const plan = this.synced ? nodes.current() : undefined;
    const paused = this.writing && (this.programmed || !this.bare) && this.parts.paused();
    if (plan?.local) desired.render(plan.local, plan.peers);
    if (!this.writing) return;

    const due = new Set(paused ? [] : AREAS.filter((area) => this.suspicions.take(area)));
    if (due.has("network") || (!paused && this.outdated.has("network"))) this.raiseLoopback();
    if (plan?.local) await this.apply({ ...plan, local: plan.local }, due, paused);
    else if (due.has("pods")) await discoverPods(pods);

    for (const { at } of paused ? [] : this.retries.values()) {
      this.loop.wakeIn(Math.max(at - performance.now(), FIRST_RETRY_MS));
    }
    this.loop.wakeIn(paused ? PAUSE_POLL_MS : this.suspicions.nextInMs());
    this.parts.passEnded((performance.now() - started) / 1000);
  }

  private async apply(plan: NodePlan & { local: LocalNode }, due: Set<Area>, paused: boolean): Promise<void> {
    const { network, pods, options } = this.parts;
    const { local, peers } = plan;
    if (this.applied?.local !== local || this.applied.peers !== peers) {
      this.outdated.add("network");
      due.add("network");
    }
    this.applied = plan;
    pods.context.allocator.setSubnets(local.subnets);
    const step = async (area: Area, work: () => Outcome | Promise<Outcome>): Promise<void> => {
      // To follow the plan here is to compare everything, and that would undo the operator's edits.
      const held = paused && (this.suspicions.has(area) || !this.programmed);
      if (!held && (due.has(area) || (this.outdated.has(area) && !this.resting(area)))) await this.attempt(area, work);
    };

    // The table comes first, so that no route leads to a pod whose policy is missing.
    if (paused && (!this.programmed || this.failures.has("ruleset"))) return;
    if (due.has("ruleset") || !this.resting("ruleset")) {
      await this.attempt("ruleset", () => this.commitTable(due.has("ruleset"), paused));
    }
    if (!this.programmed && this.failures.has("ruleset")) return;
    const mtuBefore = network.underlay?.mtu;
    await step("network", () => network.reconcile(local, peers, [...pods.attached.keys()]));
    const mtu = network.underlay?.mtu;
    if (mtu === undefined) return;
    if (mtu !== mtuBefore) this.outdated.add("pods");
    await step("pods", () => this.repairPods(local, mtu));
    if (!this.programmed && (this.failures.has("network") || pods.context.datapath.ready?.() === false)) return;
    await step("files", () => {
      const written = installCni(options).map((path) => `wrote ${path}`);
      return { changes: changed("cni-files-damaged", written), problems: [] };
    });
    // Another release's plugin will do until ours can be written, as on a full disk.
    this.programmed ||= !this.failures.has("files") || isInstalled(options);
  }

  private resting(area: Area): boolean {
    return performance.now() < (this.retries.get(area)?.at ?? 0);
  }

  private async attempt(area: Area, work: () => Outcome | Promise<Outcome>): Promise<void> {
    // Changes that the plan asked for are no repairs. The table tells the two apart by itself.
    const planned = this.outdated.delete(area) && area !== "ruleset" && !(this.programmed && this.failures.has(area));
    try {
      const { changes, problems } = await work();
      this.failures.delete(area);
      this.retries.delete(area);
      this.findings.set(area, problems);
      for (const change of changes) if (!planned || change.cause === "underlay-changed") this.report(area, change);
    } catch (error) {
      this.fail(area, error);
    }
  }

  private fail(area: Area, error: unknown): void {
    const waitMs = Math.min(2 * (this.retries.get(area)?.waitMs ?? FIRST_RETRY_MS / 2), LONGEST_RETRY_MS);
    this.retries.set(area, { waitMs, at: performance.now() + waitMs });
    this.failures.set(area, asProblem(error));
    this.outdated.add(area);
  }

  private async commitTable(verify: boolean, paused: boolean): Promise<Outcome> {
    const { table, desired } = this.parts;
    let damaged = false;
    try {
      await table.commit();
    } catch (error) {
      if (paused) throw new ProblemError("repairs-paused", "The nftables table was edited, and cannot follow changes");
      // Damage can make a change fail before its notification has been read.
      if (!this.programmed || this.failures.has("ruleset") || !table.othersHaveWritten()) throw error;
      damaged = true;
    }
    if (verify || damaged) {
      for (const edit of this.edits.splice(0)) table.suspect(edit);
      damaged = (await table.commit()) > 0;
    }
    const recovered = damaged || !this.programmed || this.failures.has("ruleset");
    for (const feature of desired.features) {
      feature.committed?.();
      if (recovered) feature.repaired?.();
    }
    if (!damaged) return NOTHING;
    const detail = `restored table inet holdfast after a change by ${this.culprit ?? "an unknown process"}`;
    this.culprit = undefined;
    return { changes: [{ cause: "ruleset-damaged", detail }], problems: [] };
  }

  private async repairPods(local: LocalNode, mtu: number): Promise<Outcome> {
    const { pods } = this.parts;
    const unreadable = await discoverPods(pods);
    const links = await repairPodLinks(pods, mtu);
    const paths = await pods.context.datapath.reconcile([...pods.attached.values()], { local, mtu });
    const cause = links.changes.length > 0 ? "pod-link-damaged" : "routes-damaged";
    return { changes: changed(cause, [...links.changes, ...paths]), problems: [...unreadable, ...links.problems] };
  }

  private raiseLoopback(): void {
    try {
      if (!raiseLoopback(this.parts.pods.context.socket)) return;
      this.report("network", { cause: "loopback-down", detail: "set the node's lo up" });
    } catch (error) {
      this.fail("network", error);
    }
  }

  private report(area: Area, repair: Problem): void {
    this.suspicions.repaired(area, repair.detail);
    this.parts.repaired(repair);
  }
}
