import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { summarise } from "../datapath/converge.ts";
import { Daemons, ovsRunDirectory } from "../datapath/ovs/daemons.ts";
import { watchGateway } from "../datapath/ovs/gateway-watch.ts";
import { cookieOf } from "../datapath/ovs/openflow/flow-table.ts";
import { type DatapathType, GATEWAY_PORT } from "../datapath/ovs/ovsdb/bridge.ts";
import { dropPlace, OpenFlowPolicy } from "../datapath/ovs/policy.ts";
import { type Multicast, SwitchedPods } from "../datapath/ovs/switched-pods.ts";
import { TABLE } from "../datapath/ovs/tables.ts";
import type { PodDatapath, PodPort } from "../datapath/pod-datapath.ts";
import type { Logger } from "../host/log.ts";
import { hasGenericFamily } from "../kernel/generic-netlink.ts";
import type { NetworkNamespace } from "../kernel/namespace.ts";
import type { NetlinkSocket } from "../kernel/netlink/socket.ts";
import { disableChecksumOffload } from "../kernel/offload.ts";
import type { Sysctls } from "../kernel/sysctl.ts";
import type { Attachment } from "../model/attachment.ts";
import type { Problem } from "../model/causes/index.ts";
import { ProblemError } from "../model/errors.ts";
import type { LocalNode } from "../model/local-node.ts";
import type { Direction } from "../plan/policy/compiled.ts";
import type { PolicyChanges, PolicyPlan } from "../plan/policy/plan.ts";
import { asProblem } from "./failure.ts";
import { PassLoop } from "./pass-loop.ts";
import type { PolicyEnforcer } from "./policy.ts";
import { Suspicions } from "./suspicions.ts";

/** Each moment between a restarted ovs-vswitchd's return and our noticing is a moment without traffic. */
const [EAGER_RETRY_MS, EAGER_FOR_MS, RETRY_MS] = [15, 30_000, 250];
/** A restart that ends sooner than this is reported as a repair, and never as a problem. */
const GRACE_MS = 2000;
const PREPARE_MS = 50;
const CONNECT_MS = 15_000;
const DISCONNECT_MS = 1000;
const BACKSTOP_MS = 60_000;

export interface OvsContext {
  readonly socket: NetlinkSocket;
  readonly sysctls: Sysctls;
  readonly plan: PolicyPlan;
  readonly log: Logger;
  /** Asks for a pass of the agent's main loop. */
  wake(): void;
  paused(): boolean;
  repaired(repair: Problem): void;
}

/** The `ovs` datapath. It has a loop of its own, so that an absent or hung Open vSwitch holds up nothing else. */
export class OvsDatapath implements PodDatapath, PolicyEnforcer {
  readonly name = "ovs";
  readonly podInterface = GATEWAY_PORT;
  readonly variant: DatapathType = hasGenericFamily("ovs_datapath") ? "system" : "netdev";
  private readonly loop = new PassLoop(() => this.pass());
  private readonly suspicions = new Suspicions();
  private readonly daemons: Daemons;
  private readonly pods: SwitchedPods;
  private readonly policy: OpenFlowPolicy;
  private watch: Disposable | undefined;
  private trouble: { since: number; problem: Problem } | undefined;
  /** A daemon went away, or a pass failed. Neither a pause nor a back-off delays recovery from that. */
  private recovering = false;
  /** What it takes to make the bridge whole for the first time is no repair. */
  private built = false;
  private nextBackstop = 0;
  private readonly repairs: string[] = [];
  private readonly waiting: (() => void)[] = [];

  constructor(private readonly context: OvsContext) {
    this.daemons = new Daemons(ovsRunDirectory(), {
      changed: (damaged) => {
        if (damaged) this.suspect();
        this.loop.wake();
      },
      edited: () => this.suspect(),
      lost: () => {
        this.recovering = true;
        this.loop.wake();
      },
    });
    this.pods = new SwitchedPods(context.socket, context.sysctls, this.daemons, this.variant);
    this.policy = new OpenFlowPolicy(this.daemons.flows, context.plan);
    if (this.variant === "netdev") {
      context.log.warn("This kernel has no openvswitch module, so br0 runs in userspace, which is many times slower");
    }
  }

  setActive(active: boolean): void {
    this.watch?.[Symbol.dispose]();
    this.watch = active
      ? watchGateway(
          () => this.pods.gateway?.index,
          () => this.suspect(),
        )
      : undefined;
    if (active) return;
    this.pods.reset();
    this.trouble = undefined;
    this.built = false;
  }

  obstacle(): Problem | undefined {
    const path = join(ovsRunDirectory(), "db.sock");
    return existsSync(path) ? undefined : { cause: "ovs-unavailable", detail: `There is no OVSDB socket at ${path}` };
  }

  ready(): boolean {
    return this.pods.connected.has(GATEWAY_PORT);
  }

  /**
   * Writes the pod's flows while ovs-vswitchd is idle. Once the link appears, it goes over every port and route several
   * times, and flows would queue behind that.
   */
  async prepare(attachment: Attachment): Promise<Disposable> {
    this.pods.expect(attachment);
    await Promise.race([this.loop.next(), sleep(PREPARE_MS)]);
    return {
      [Symbol.dispose]: (): void => {
        if (this.pods.stopExpecting(attachment)) this.loop.wake();
      },
    };
  }

  async connect({ attachment }: PodPort, pod: { namespace: NetworkNamespace; interfaceName: string }): Promise<void> {
    // The userspace datapath would pass on packets whose checksum was left for a NIC to fill in.
    if (this.variant === "netdev") pod.namespace.within(() => disableChecksumOffload(pod.interfaceName));
    this.pods.add(attachment);
    const deadline = performance.now() + CONNECT_MS;
    for (await this.loop.next(); !this.pods.connected.has(attachment.id); await this.passEnded()) {
      if (performance.now() < deadline && this.watch) continue;
      const { cause, detail } = this.trouble?.problem ?? { cause: "ovs-unavailable", detail: "No port was added" };
      throw new ProblemError(cause, detail);
    }
  }

  /** A DEL never fails for want of Open vSwitch: with its link gone, the pod is cut off already. */
  async disconnect({ attachment }: PodPort): Promise<void> {
    this.pods.remove(attachment);
    await Promise.race([this.loop.next(), sleep(DISCONNECT_MS)]);
  }

  reconcile(ports: readonly PodPort[], node: { local: LocalNode; mtu: number }): string[] {
    this.pods.setAll(
      ports.map(({ attachment }) => attachment),
      node,
    );
    this.loop.wake();
    return [];
  }

  renderPolicy(changes: PolicyChanges): void {
    this.policy.render(changes);
    if (this.daemons.flows.pendingCount() > 0) this.loop.wake();
  }

  setMulticast(multicast: Multicast): void {
    this.pods.setMulticast(multicast);
    this.loop.wake();
  }

  async readDrops(direction: Direction): Promise<[string, number][]> {
    const counts = await this.daemons.readPacketCounts(TABLE[direction]);
    return [...this.context.plan.attached.keys()].flatMap((address): [string, number][] => {
      const packets = counts.get(cookieOf(dropPlace(direction, address)));
      return packets === undefined ? [] : [[address, packets]];
    });
  }

  problems(): Problem[] {
    const lasting = this.trouble && performance.now() - this.trouble.since > GRACE_MS ? [this.trouble.problem] : [];
    return [...lasting, ...this.suspicions.problems()];
  }

  private suspect(): void {
    this.suspicions.raise("pods");
    this.loop.wakeIn(this.suspicions.nextInMs());
  }

  private passEnded(): Promise<void> {
    return new Promise((resolve) => this.waiting.push(resolve));
  }

  private async pass(): Promise<void> {
    if (this.watch) await this.attempt();
    for (const resolve of this.waiting.splice(0)) resolve();
  }

  private async attempt(): Promise<void> {
    const { context, pods, suspicions } = this;
    if (performance.now() >= this.nextBackstop) {
      this.nextBackstop = performance.now() + BACKSTOP_MS;
      suspicions.raise("pods");
    }
    const [wasReady, paused] = [this.ready(), suspicions.has("pods") && context.paused()];
    const verify = (!paused && suspicions.take("pods")) || this.recovering;
    this.recovering = false;
    let problem: Problem | undefined;
    try {
      await pods.sync(verify, this.repairs);
      const detail = pods.unfinished();
      if (detail) problem = { cause: "ovs-unavailable", detail };
    } catch (error) {
      problem = asProblem(error);
      this.recovering = true;
    }
    if (!wasReady && this.ready()) context.wake();
    this.trouble = problem && { since: this.trouble?.since ?? performance.now(), problem };
    if (this.trouble)
      this.loop.wakeIn(performance.now() - this.trouble.since < EAGER_FOR_MS ? EAGER_RETRY_MS : RETRY_MS);
    else this.reportRepairs();
    this.loop.wakeIn(Math.min(paused ? RETRY_MS : suspicions.nextInMs(), this.nextBackstop - performance.now()));
  }

  private reportRepairs(): void {
    const [repairs, wasBuilt] = [this.repairs.splice(0), this.built];
    this.built = true;
    if (repairs.length === 0 || !wasBuilt) return;
    const detail = summarise([...new Set(repairs)]);
    this.suspicions.repaired("pods", detail);
    this.context.repaired({ cause: "ovs-bridge-damaged", detail });
  }
}
