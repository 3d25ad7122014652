import { setTimeout as sleep } from "node:timers/promises";
import { findLink, type Link } from "../../kernel/links.ts";
import { NETLINK_ROUTE, NetlinkSocket } from "../../kernel/netlink/socket.ts";
import type { Sysctls } from "../../kernel/sysctl.ts";
import type { Address } from "../../model/address.ts";
import { type Attachment, type AttachmentId, LINK_PREFIX } from "../../model/attachment.ts";
import { errorMessage, ProblemError } from "../../model/errors.ts";
import type { LocalNode } from "../../model/local-node.ts";
import type { MulticastDomain } from "../../plan/multicast.ts";
import { GATEWAY_MAC } from "../pod-datapath.ts";
import type { Daemons } from "./daemons.ts";
import { ensureFloodLink, FLOOD_LINK } from "./flood-link.ts";
import { Forwarding } from "./forwarding.ts";
import { reconcileGateway, routePod, silenceRedirects, unroutePod } from "./gateway.ts";
import { BRIDGE, type DatapathType, GATEWAY_PORT } from "./ovsdb/bridge.ts";
import { PortRequests } from "./port-requests.ts";

const REVIVAL_MS = 250;

const isOurPort = (name: string): boolean =>
  name === GATEWAY_PORT || name === FLOOD_LINK || new RegExp(`^${LINK_PREFIX}[0-9a-f]{12}$`).test(name);

export interface Multicast {
  readonly domains: readonly MulticastDomain[];
  readonly peers: readonly Address[];
}

/**
 * Makes br0 match the pods of this node, as their links tell them. Open vSwitch is never asked which pods there are,
 * and nothing records that setup was done: building, rebuilding and adding one pod are all the same `sync`.
 */
export class SwitchedPods {
  /** The pods whose port and flows were in place at the end of the last `sync`. */
  connected: ReadonlySet<string> = new Set();
  gateway: Link | undefined;
  private readonly pods = new Map<AttachmentId, Attachment>();
  /** Pods whose ADD is under way. Their flows come first, for the port number that we will ask for. */
  private readonly expected = new Map<AttachmentId, Attachment>();
  private readonly requests = new PortRequests();
  private readonly departed: Address[] = [];
  private node: { local: LocalNode; mtu: number } | undefined;
  private multicast: Multicast = { domains: [], peers: [] };
  private readonly forwarding: Forwarding;
  private flooding = false;
  private gatewayLostAt: number | undefined;
  private readonly floodSocket = new NetlinkSocket(NETLINK_ROUTE);
  /** The inputs of each step when it last succeeded. While they stay the same, whatever it writes is a repair. */
  private done: { flood?: string; database?: string; gateway?: string } = {};

  constructor(
    private readonly socket: NetlinkSocket,
    private readonly sysctls: Sysctls,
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

  add(pod: Attachment): void {
    this.pods.set(pod.id, pod);
    // Safe before its flows exist: br0 gives nothing to a pod that it does not know.
    this.onGateway((gateway) => routePod(this.socket, gateway, pod));
  }

  remove(pod: Attachment): void {
    if (!this.pods.delete(pod.id)) return;
    this.departed.push(...pod.addresses);
    this.onGateway((gateway) => unroutePod(this.socket, gateway, pod));
  }

  setAll(pods: readonly Attachment[], node: { local: LocalNode; mtu: number }): void {
    const present = new Set(pods.map(({ id }) => id));
    for (const pod of this.pods.values()) if (!present.has(pod.id)) this.remove(pod);
    for (const pod of pods) this.pods.set(pod.id, pod);
    this.node = node;
  }

  setMulticast(multicast: Multicast): void {
    this.multicast = multicast;
  }

  /** Forgets all that it knew, for when another agent takes the node. */
  reset(): void {
    this.daemons.close();
    this.pods.clear();
    [this.node, this.gateway, this.connected, this.done] = [undefined, undefined, new Set(), {}];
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
   * looks for damage. Adds a line to `repairs` for each thing that it put right. One step's failure stops no other.
   */
  async sync(verify: boolean, repairs: string[]): Promise<void> {
    if (!this.node) return;
    const { local, mtu } = this.node;
    const failures: unknown[] = [];
    const steps = [
      () => this.syncFloodLink(verify, mtu),
      () => this.syncDatabase(verify, mtu, repairs),
      () => this.syncGateway(verify, local, repairs),
      () => this.syncFlows(verify, local, repairs),
    ];
    // Once another agent has the node, our list of pods is empty, and must not be acted on.
    for (const step of steps) if (this.node) await step().catch((error: unknown) => failures.push(error));
    if (failures.length === 0) return;
    const [first] = failures;
    throw first instanceof ProblemError ? first : new ProblemError("ovs-unavailable", errorMessage(first));
  }

  private async syncFloodLink(verify: boolean, mtu: number): Promise<void> {
    const peers = this.multicast.domains.length > 0 ? this.multicast.peers : undefined;
    const inputs = `${mtu} ${peers}`;
    if (!verify && this.done.flood === inputs) return;
    this.flooding = await ensureFloodLink(this.floodSocket, peers);
    this.done.flood = inputs;
  }

  private async syncDatabase(verify: boolean, mtu: number, repairs: string[]): Promise<void> {
    const links = new Set([...this.pods.keys(), ...(this.flooding ? [FLOOD_LINK] : [])]);
    const inputs = `${mtu} ${[...links]}`;
    const planned = this.done.database !== inputs;
    if (!verify && !planned) return;
    const { datapathType, requests } = this;
    const wanted = { datapathType, gatewayMac: GATEWAY_MAC, mtu, links, numbers: requests.numbers, isOurs: isOurPort };
    if ((await this.daemons.writeDatabase(wanted)) > 0 && !planned) repairs.push(`restored ${BRIDGE} in the database`);
    this.done.database = inputs;
  }

  private async syncGateway(verify: boolean, local: LocalNode, repairs: string[]): Promise<void> {
    const inputs = `${local.subnets}`;
    const planned = this.done.gateway !== inputs;
    if (!verify && !planned && this.gateway) return;
    // Before its port exists, a link of that name may be somebody else's, such as a VPN's.
    const isPort = typeof this.daemons.ports()?.get(GATEWAY_PORT) === "number";
    this.gateway = undefined;
    const link = isPort ? findLink(this.socket, GATEWAY_PORT) : undefined;
    this.gatewayLostAt = isPort && !link ? (this.gatewayLostAt ?? performance.now()) : undefined;
    if (!link) return this.reviveGateway();
    silenceRedirects(this.sysctls, link);
    const changes = reconcileGateway(this.socket, link, local.subnets, [...this.pods.values()]);
    if (changes.length > 0 && !planned) repairs.push(`restored the addresses and routes of ${GATEWAY_PORT}`);
    this.gateway = link;
    this.done.gateway = inputs;
  }

  /** ovs-vswitchd does not notice that somebody deleted the link. It makes a new one only for a new port. */
  private async reviveGateway(): Promise<void> {
    if (this.gatewayLostAt === undefined || performance.now() - this.gatewayLostAt < REVIVAL_MS) return;
    this.gatewayLostAt = undefined;
    await this.daemons.removePort(GATEWAY_PORT);
    // Were the port back at once, ovs-vswitchd would see no change. If it still does not, this happens again.
    await sleep(REVIVAL_MS);
  }

  private async syncFlows(verify: boolean, local: LocalNode, repairs: string[]): Promise<void> {
    const states = this.daemons.ports();
    let connected: string[] = [];
    try {
      // Without the database's word, br0 may be somebody else's, and every pod's flows would look unwanted.
      if (!states) return;
      const ports = new Map([...states].filter((entry): entry is [string, number] => typeof entry[1] === "number"));
      const attached = [GATEWAY_PORT, ...this.pods.keys()].filter((name) => ports.has(name));
      const pods = new Map([...this.expected, ...this.pods]);
      // If ovs-vswitchd gave another number than we asked for, its word counts.
      this.forwarding.render(local, pods, this.multicast.domains, new Map([...this.requests.numbers, ...ports]));
      const wrong = await this.daemons.writeFlows(verify);
      if (wrong > 0) repairs.push(`restored ${wrong} flows`);
      // A tracked connection passes unexamined, so the address's next pod could otherwise carry it on.
      const departed = [...this.departed];
      await this.daemons.forget(departed);
      this.departed.splice(0, departed.length);
      if (this.gateway) connected = attached;
    } finally {
      this.connected = new Set(connected);
    }
  }

  private onGateway(work: (gateway: Link) => void): void {
    try {
      if (this.gateway) work(this.gateway);
    } catch {
      // It went with its bridge. The next `sync` finds the new one, and routes every pod.
      this.gateway = undefined;
    }
  }
}
