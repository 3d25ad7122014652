import { setTimeout as sleep } from "node:timers/promises";
import { changeLink, findLink, type Link, withoutLinkLocal } from "../../kernel/links.ts";
import type { NetlinkSocket } from "../../kernel/netlink/socket.ts";
import type { Sysctls } from "../../kernel/sysctl.ts";
import type { Address } from "../../model/address.ts";
import { type Attachment, type AttachmentId, isAttachmentId } from "../../model/attachment.ts";
import { errorMessage, ProblemError } from "../../model/errors.ts";
import type { LocalNode } from "../../model/local-node.ts";
import type { MulticastDomain } from "../../plan/multicast.ts";
import type { Dataplane } from "../dataplane.ts";
import { BRIDGE, FLOOD_LINK, GATEWAY_MAC, GATEWAY_PORT } from "../layout.ts";
import type { Daemons } from "./daemons.ts";
import { Forwarding } from "./forwarding.ts";
import type { DatapathType } from "./ovsdb/bridge.ts";
import { PortRequests } from "./port-requests.ts";

/** How long ovs-vswitchd is given to notice a change of tun0's port. */
const RECREATE_MS = 250;

const isOurPort = (name: string): boolean => name === GATEWAY_PORT || name === FLOOD_LINK || isAttachmentId(name);

export interface BridgePlan {
  readonly local: LocalNode;
  readonly mtu: number;
  readonly attachments: readonly Attachment[];
  /** The flood link exists, and should be a port. */
  readonly flooding: boolean;
}

/**
 * Makes br0 match the pods of this node, as their links tell them. Open vSwitch is never asked which pods there are,
 * and nothing records that setup was done: building, rebuilding and adding one pod are all the same `sync`.
 */
export class SwitchedPods {
  /** The ports whose flows were in place at the end of the last `sync`. */
  connected: ReadonlySet<string> = new Set();
  multicast: readonly MulticastDomain[] = [];
  private gateway: Link | undefined;
  private pods: ReadonlyMap<AttachmentId, Attachment> = new Map();
  /** Pods whose ADD is under way. Their flows come first, for the port number that we will ask for. */
  private readonly expected = new Map<AttachmentId, Attachment>();
  private readonly requests = new PortRequests();
  private readonly departed: Address[] = [];
  private plan: BridgePlan | undefined;
  private readonly forwarding: Forwarding;
  private gatewayLostAt: number | undefined;
  /** What the database was last made to match. While that stays the same, whatever is written is a repair. */
  private databaseInputs: string | undefined;

  constructor(
    private readonly kernel: { socket: NetlinkSocket; sysctls: Sysctls; dataplane: Dataplane },
    private readonly daemons: Daemons,
    private readonly datapathType: DatapathType,
  ) {
    this.forwarding = new Forwarding(daemons.flows);
  }

  expect(pod: Attachment): void {
    this.expected.set(pod.id, pod);
    this.requests.choose(pod.id, this.daemons.ports());
  }

  /** Gives whether it may have left flows that the next `sync` removes. */
  stopExpecting({ id }: Attachment): boolean {
    this.expected.delete(id);
    this.requests.numbers.delete(id);
    return !this.connected.has(id);
  }

  /** Forgets all that it knew, for when another agent takes the node. */
  reset(): void {
    this.daemons.close();
    this.pods = new Map();
    this.connected = new Set();
    this.plan = undefined;
    this.gateway = undefined;
    this.databaseInputs = undefined;
  }

  /** The first port that ovs-vswitchd has not attached, and why. */
  unfinished(): string | undefined {
    const name = [GATEWAY_PORT, ...this.pods.keys()].find((port) => !this.connected.has(port));
    const state = name && this.daemons.ports()?.get(name);
    return (
      name &&
      `${name} is not on ${BRIDGE}: ${typeof state === "object" ? state.error : "ovs-vswitchd has not added it"}`
    );
  }

  /**
   * Does what can be done now, and never waits for ovs-vswitchd to catch up with the database. With `verify` it also
   * looks for damage. Adds a line to `repairs` for each thing that it put right. One stage's failure stops no other.
   */
  async sync(plan: BridgePlan, verify: boolean, repairs: string[]): Promise<void> {
    const pods = new Map(plan.attachments.map((pod) => [pod.id, pod]));
    for (const pod of this.pods.values()) if (pods.get(pod.id) !== pod) this.departed.push(...pod.addresses);
    this.pods = pods;
    this.plan = plan;
    const failures: unknown[] = [];
    const stages = [
      () => this.syncDatabase(verify, plan, repairs),
      () => this.syncGateway(verify, repairs),
      () => this.syncFlows(verify, plan.local, repairs),
    ];
    // After a `reset` the list of pods is empty, and must not be acted on.
    for (const stage of stages) if (this.plan) await stage().catch((error: unknown) => failures.push(error));
    if (failures.length === 0) return;
    const [first] = failures;
    throw first instanceof ProblemError ? first : new ProblemError("ovs-unavailable", errorMessage(first));
  }

  private async syncDatabase(verify: boolean, { mtu, flooding }: BridgePlan, repairs: string[]): Promise<void> {
    const links = new Set([...this.pods.keys(), ...(flooding ? [FLOOD_LINK] : [])]);
    const inputs = `${mtu} ${[...links]}`;
    const planned = this.databaseInputs !== inputs;
    if (!verify && !planned) return;
    const { datapathType, requests } = this;
    const wanted = { datapathType, gatewayMac: GATEWAY_MAC, mtu, links, numbers: requests.numbers, isOurs: isOurPort };
    if ((await this.daemons.writeDatabase(wanted)) > 0 && !planned) repairs.push(`restored ${BRIDGE} in the database`);
    this.databaseInputs = inputs;
  }

  /** Open vSwitch makes tun0. Once it is up, the dataplane is handed the link and writes its addresses and routes. */
  private async syncGateway(verify: boolean, repairs: string[]): Promise<void> {
    if (!verify && this.gateway) return;
    const { socket, sysctls, dataplane } = this.kernel;
    // Before its port exists, a link of that name may be another program's, such as a VPN's.
    const isPort = typeof this.daemons.ports()?.get(GATEWAY_PORT) === "number";
    this.gateway = undefined;
    const link = isPort ? findLink(socket, GATEWAY_PORT) : undefined;
    this.gatewayLostAt = isPort && !link ? (this.gatewayLostAt ?? performance.now()) : undefined;
    if (!link) return this.recreateGateway();
    disableRedirects(sysctls);
    if (!link.up) {
      withoutLinkLocal(socket, link);
      changeLink(socket, link, { up: true });
    }
    const changes = dataplane.syncLink({ ...link, up: true }, { verify: true });
    if (!link.up || changes.some(({ damage }) => damage)) {
      repairs.push(`restored the addresses and routes of ${GATEWAY_PORT}`);
    }
    this.gateway = link;
  }

  /** ovs-vswitchd does not notice that somebody deleted the link. It makes a new one only for a new port. */
  private async recreateGateway(): Promise<void> {
    if (this.gatewayLostAt === undefined || performance.now() - this.gatewayLostAt < RECREATE_MS) return;
    this.gatewayLostAt = undefined;
    await this.daemons.removePort(GATEWAY_PORT);
    // If the port came back at once, ovs-vswitchd would see no change. If it misses this too, it is done again.
    await sleep(RECREATE_MS);
  }

  private async syncFlows(verify: boolean, local: LocalNode, repairs: string[]): Promise<void> {
    const states = this.daemons.ports();
    let connected: string[] = [];
    try {
      // Until the database has been read, br0 may be another program's, and every pod's flows would look unwanted.
      if (!states) return;
      const ports = new Map([...states].filter((entry): entry is [string, number] => typeof entry[1] === "number"));
      const attached = [GATEWAY_PORT, ...this.pods.keys()].filter((name) => ports.has(name));
      const pods = new Map([...this.expected, ...this.pods]);
      // The number that ovs-vswitchd gave wins over the one that we asked for.
      this.forwarding.render(local, pods, this.multicast, new Map([...this.requests.numbers, ...ports]));
      const wrong = await this.daemons.writeFlows(verify);
      if (wrong > 0) repairs.push(`restored ${wrong} flows`);
      // Established connections skip policy. Unless they are deleted, the next pod at this address could use them.
      const departed = [...this.departed];
      await this.daemons.forget(departed);
      this.departed.splice(0, departed.length);
      if (this.gateway) connected = attached;
    } finally {
      this.connected = new Set(connected);
    }
  }
}

/**
 * A Service with a local endpoint sends a packet back out of tun0, and the kernel would answer with an ICMP redirect.
 * Those count towards the rate limit of the pod's ICMP errors. They are sent if either setting is on.
 */
function disableRedirects(sysctls: Sysctls): void {
  for (const link of ["all", GATEWAY_PORT]) sysctls.ensure(`net/ipv4/conf/${link}/send_redirects`, "0");
}
