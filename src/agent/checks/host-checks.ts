import type { Registry } from "prom-client";
import { findShadowingConfig } from "../../cni/installation.ts";
import { podInterfaceOf, TUNNEL } from "../../datapath/layout.ts";
import {
  type DescribedSample,
  forwardedSamples,
  imaginaryLink,
  tunnelSample,
} from "../../datapath/node/firewall-samples.ts";
import { findLink } from "../../kernel/links.ts";
import { countExempt, neighbourTableUse } from "../../kernel/neighbours.ts";
import type { NetlinkSocket } from "../../kernel/netlink/socket.ts";
import { findObstacles } from "../../kernel/nftables/firewall.ts";
import type { NftInspector } from "../../kernel/nftables/inspector.ts";
import { readGeneration } from "../../kernel/nftables/reader.ts";
import type { Sysctls } from "../../kernel/sysctl.ts";
import { addressAt, familyOf } from "../../model/address.ts";
import type { CauseId, Problem } from "../../model/causes/index.ts";
import { asProblem } from "../../model/errors.ts";
import type { NodeView } from "../node-view.ts";
import type { AgentOptions } from "../options.ts";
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
    private readonly options: AgentOptions,
    private readonly parts: { nodes: NodeView; socket: NetlinkSocket; sysctls: Sysctls; inspector: NftInspector },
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
    const { sysctls, socket } = this.parts;
    const [count = 0, limit = 0] = ["count", "max"].map((name) =>
      Number(sysctls.read(`net/netfilter/nf_conntrack_${name}`)),
    );
    return [
      ...findShadowingConfig(this.options.cniConfDir),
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
    const { options } = this;
    const { local, peers, underlay } = this.parts.nodes.state() ?? {};
    const peer = peers?.[0];
    const uplink = underlay?.uplinks[0];
    if (!local || !uplink) return [];
    const podLink = imaginaryLink(podInterfaceOf(options.datapath).replace("*", "0"));
    const tunnel = { name: TUNNEL, index: findLink(this.parts.socket, TUNNEL)?.index ?? 0 };
    const peerLink = options.routing === "vxlan" ? tunnel : uplink.link;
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
    const { local, peers = [], underlay } = this.parts.nodes.state() ?? {};
    const mtu = underlay?.mtu;
    const unwell = this.peers.doubtful || this.peers.problems().length > 0;
    if (!local || !mtu || (!unwell && this.probedAt && performance.now() - this.probedAt < PROBE_INTERVAL_MS)) return;
    this.probedAt = performance.now();
    await this.peers.run(local, peers, mtu);
  }
}
