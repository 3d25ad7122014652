import { Gauge, type Registry } from "prom-client";
import { ping } from "../../kernel/ping.ts";
import { type Address, familyOf } from "../../model/address.ts";
import type { Problem } from "../../model/causes/index.ts";
import type { LocalNode } from "../../model/local-node.ts";
import { compareText } from "../../model/text.ts";
import { gatewayOf, type Peer } from "../../plan/nodes.ts";

const SAMPLE_SIZE = 5;
const TIMEOUT_MS = 1000;
const SMALL_PACKET = 84;
/** One lost packet, or a peer whose agent is just starting, is no news. */
const MISSES_TO_REPORT = 3;

/** The nodes that follow this one by name, so each node is probed by a few others however large the cluster is. */
export function samplePeers(ownName: string, peers: readonly Peer[]): Peer[] {
  const sorted = peers.toSorted((a, b) => +(a.name < ownName) - +(b.name < ownName) || compareText(a.name, b.name));
  return sorted.slice(0, SAMPLE_SIZE);
}

interface Result {
  readonly misses: number;
  readonly fault: string | undefined;
}

/** Pings a few peers' gateways through the pod network, at full size. */
export class PeerProbes {
  private results = new Map<string, Result>();
  private readonly reachable: Gauge;

  constructor(registry: Registry) {
    this.reachable = new Gauge({
      name: "holdfast_peer_reachable",
      help: "1 if the latest full-size probe of this peer was answered. Each node probes up to five.",
      labelNames: ["peer"],
      registers: [registry],
    });
  }

  async run(local: LocalNode, peers: readonly Peer[], mtu: number): Promise<void> {
    const probes = samplePeers(local.name, peers).map(async (peer): Promise<[string, Result]> => {
      const faults = await Promise.all(
        local.subnets.map((own) => {
          const theirs = peer.subnets.find((subnet) => familyOf(subnet) === familyOf(own));
          return theirs && findFault(gatewayOf(own), gatewayOf(theirs), mtu);
        }),
      );
      const fault = faults.find(Boolean);
      return [peer.name, { fault, misses: fault ? (this.results.get(peer.name)?.misses ?? 0) + 1 : 0 }];
    });
    this.results = new Map(await Promise.all(probes));
    this.reachable.reset();
    for (const [peer, { fault }] of this.results) this.reachable.set({ peer }, fault ? 0 : 1);
  }

  get doubtful(): boolean {
    return [...this.results.values()].some(({ misses }) => misses > 0 && misses < MISSES_TO_REPORT);
  }

  /** One silent peer among several is that peer's problem. It is this node's when none answers. */
  problems(): Problem[] {
    const results = [...this.results];
    if (!results.every(([, { misses }]) => misses >= MISSES_TO_REPORT)) return [];
    return results.map(([peer, { fault }]) => ({ cause: "peer-unreachable", detail: `Node ${peer} ${fault}` }));
  }
}

async function findFault(from: Address, to: Address, mtu: number): Promise<string | undefined> {
  if (await ping(from, to, mtu, TIMEOUT_MS)) return undefined;
  return (await ping(from, to, SMALL_PACKET, TIMEOUT_MS))
    ? `answers small packets at ${to}, but not those of ${mtu} bytes`
    : `does not answer at ${to}`;
}
