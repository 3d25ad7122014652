import type { Registry } from "prom-client";
import { findShadowingConfig } from "../cni/installation.ts";
import { type DescribedSample, forwardedSamples, imaginaryLink, tunnelSample } from "../datapath/firewall-samples.ts";
import { TUNNEL } from "../datapath/tunnel.ts";
import { countExempt, neighbourTableUse } from "../kernel/neighbours.ts";
import { findObstacles } from "../kernel/nftables/firewall.ts";
import { readGeneration } from "../kernel/nftables/reader.ts";
import { addressAt, familyOf } from "../model/address.ts";
import type { CauseId, Problem } from "../model/causes/index.ts";
import type { Parts } from "./assembly.ts";
import { asProblem } from "./failure.ts";
import { PeerProbes } from "./peer-probes.ts";

const NEARLY_FULL = 0.9;
const PROBE_INTERVAL_MS = 10_000;

function nearlyFull(cause: CauseId, table: string, entries: number, limit: number): Problem[] {
  return limit > 0 && entries >= NEARLY_FULL * limit
    ? [{ cause, detail: `${table} holds ${entries} of ${limit} entries` }]
    : [];
}

/** Looks for what can cut pods off, but is not the agent's to change. */
export class HostChecks {
  private readonly peers: PeerProbes;
  private found: Problem[] = [];
  private firewall: { state: string; problems: Problem[] } | undefined;
  private probedAt = 0;
  private running = false;

  constructor(
    private readonly parts: Parts,
    registry: Registry,
  ) {
    this.peers = new PeerProbes(registry);
  }

  problems(): Problem[] {
    return [...this.found, ...(this.firewall?.problems ?? []), ...this.peers.problems()];
  }

  async run(): Promise<void> {
    if (this.running) return;
    this.running = true;
    const found: Problem[] = [];
    const checks = [
      () => void found.push(...this.checkFilesAndTables()),
      () => this.checkFirewall(),
      () => this.probe(),
    ];
    for (const check of checks) {
      try {
        await check();
      } catch (error) {
        // Reading races with others' changes, and the next round reads again. A missing privilege will not mend.
        if (asProblem(error).cause === "capability-missing") found.push(asProblem(error));
      }
    }
    this.found = found;
    this.running = false;
  }

  private checkFilesAndTables(): Problem[] {
    const { options, sysctls, pods } = this.parts;
    const { socket } = pods.context;
    const [count = 0, limit = 0] = ["count", "max"].map((name) =>
      Number(sysctls.read(`net/netfilter/nf_conntrack_${name}`)),
    );
    return [
      ...findShadowingConfig(options.cniConfDir),
      ...nearlyFull("conntrack-full", "The connection table", count, limit),
      ...neighbourTableUse(socket).flatMap((table) => {
        // We keep a permanent entry for every node. Counting those takes a dump, so only when it matters.
        const exempt = table.entries < NEARLY_FULL * table.limit ? 0 : countExempt(socket, table);
        const name = `The neighbour table ${table.name}`;
        return nearlyFull("neighbour-table-full", name, table.entries - exempt, table.limit);
      }),
    ];
  }

  private checkFirewall(): Promise<void> {
    return this.parts.inspector.use(async (socket) => {
      const samples = this.samples();
      const state = JSON.stringify([readGeneration(socket), samples]);
      if (state === this.firewall?.state) return;
      const drops = (await findObstacles(socket, samples)).filter(({ certain }) => certain);
      const problems = drops.map(
        ({ sample: { what }, chain }): Problem => ({ cause: "firewall-blocks", detail: `The ${chain} drops ${what}` }),
      );
      this.firewall = { state, problems };
    });
  }

  private samples(): DescribedSample[] {
    const { nodes, network, options, pods } = this.parts;
    const {
      local,
      peers: [peer],
    } = nodes.current();
    const uplink = network.underlay?.uplinks[0];
    if (!local || !uplink) return [];
    const podLink = imaginaryLink(pods.context.datapath.podInterface.replace("*", "0"));
    const peerLink = options.routing === "vxlan" ? { name: TUNNEL, index: network.tunnelIndex ?? 0 } : uplink.link;
    const samples = local.subnets.flatMap((own) => {
      const theirs = peer?.subnets.find((subnet) => familyOf(subnet) === familyOf(own));
      const far = { link: theirs ? peerLink : podLink, address: addressAt(theirs ?? own, 3n) };
      return forwardedSamples({ link: podLink, address: addressAt(own, 2n) }, far);
    });
    const source = peer?.addresses.find((address) => familyOf(address) === familyOf(uplink.address));
    if (!source || options.routing !== "vxlan") return samples;
    return [...samples, tunnelSample(source, uplink, options.vxlanPort)];
  }

  private async probe(): Promise<void> {
    const { local, peers } = this.parts.nodes.current();
    const mtu = this.parts.network.underlay?.mtu;
    const unwell = this.peers.doubtful || this.peers.problems().length > 0;
    if (!local || !mtu || (!unwell && this.probedAt && performance.now() - this.probedAt < PROBE_INTERVAL_MS)) return;
    this.probedAt = performance.now();
    await this.peers.run(local, peers, mtu);
  }
}
