import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { waitFor } from "../../src/host/wait.ts";
import type { LabNode } from "../../src/lab/node.ts";
import type { Benchmark, Measurement } from "../benchmark.ts";
import { atMost } from "../figures.ts";
import { clusterIp, Population } from "../rig/population.ts";
import { ProxyTrial } from "../rig/proxy-trial.ts";
import { holdfastStack, PROXY_MODES, referenceStack } from "../rig/stack.ts";
import { summarised } from "../statistics.ts";

/** Longer than kube-proxy's sync period of 30 s. */
const KUBE_PROXY_PATIENCE_MS = 45_000;
const ROUNDS = 3;

interface Damage {
  readonly what: string;
  inflict(): Promise<unknown>;
  undone(): boolean | Promise<boolean>;
}

function damages(trial: ProxyTrial, peer: LabNode): Damage[] {
  const { node } = trial;
  const shows = (command: string, pattern: RegExp) => async (): Promise<boolean> =>
    pattern.test(await node.run(command));
  const command = (what: string, line: string, undone: Damage["undone"]): Damage => ({
    what,
    inflict: () => node.run(line),
    undone,
  });
  const deleted = (what: string, path: string): Damage => command(what, `rm ${path}`, () => existsSync(path));
  const routed = shows(`ip route show ${peer.setting.subnets[0]}`, /holdfast0/);
  const served = (): Promise<boolean> => trial.allAnswer(10_000);
  const mac = "02:00:00:00:99:99";
  let mtu = 1500;
  return [
    command("ruleset flushed", "nft flush ruleset", served),
    command(
      "one Service deleted",
      `nft delete element inet holdfast svc_frontends4_v2 { ${clusterIp(0)} . tcp . 80 }`,
      served,
    ),
    command("route deleted", `ip route delete ${peer.setting.subnets[0]}`, routed),
    command(
      "neighbours deleted",
      "ip neighbour flush dev holdfast0 nud permanent",
      shows("ip neighbour show dev holdfast0", /PERMANENT/),
    ),
    command("tunnel deleted", "ip link delete holdfast0", routed),
    command("tunnel down", "ip link set holdfast0 down", routed),
    command(
      "tunnel's MAC changed",
      `ip link set holdfast0 address ${mac}`,
      shows("ip link show holdfast0", new RegExp(`ether (?!${mac})`)),
    ),
    command("forwarding off", "sysctl -w net.ipv4.ip_forward=0", shows("sysctl -n net.ipv4.ip_forward", /1/)),
    command("lo down", "ip link set lo down", shows("ip link show lo", /UP/)),
    {
      what: "underlay's MTU changed",
      inflict() {
        mtu -= 10;
        return node.run(`ip link set eth0 mtu ${mtu}`);
      },
      undone: () => shows("ip link show holdfast0", new RegExp(`mtu ${mtu - 50}`))(),
    },
    deleted("CNI config deleted", `${node.directories.conf}/10-holdfast.conflist`),
    deleted("CNI plugin deleted", `${node.directories.bin}/holdfast`),
  ];
}

export const benchmark: Benchmark = {
  title: "Repair, with 1,000 Services",
  method: `From starting the command that does the damage until its undoing is seen. For the ruleset that is when the client has
connected through all 1,000 Services; for the rest it is polled with \`ip\`, \`sysctl\` or \`stat\`. kube-proxy looks after
only its rules, and is given ${KUBE_PROXY_PATIENCE_MS / 1000} s. In iptables mode it checks for a flush every 30 s, so its figure depends on
where in that period the flush falls.`,

  async run(bench) {
    const population = new Population((await bench.api()).client);
    const stack = await holdfastStack(bench, 2);
    const ours = await ProxyTrial.prepare(bench, stack, population);
    await stack.lab.node(2).killAgent();
    await population.growTo(1000);

    const kinds = damages(ours, stack.lab.node(2)).map((damage) => ({ ...damage, samples: [] as number[] }));
    for (let round = 0; round < ROUNDS; round++) {
      // A new agent each round, or it would take this for a fight and back off.
      await ours.coldStart();
      await ours.node.agent?.ready();
      for (const { what, inflict, undone, samples } of kinds) {
        await sleep(250);
        const started = performance.now();
        await inflict();
        await waitFor(`the repair of: ${what}`, undone, { intervalMs: 2 });
        samples.push(performance.now() - started);
      }
    }
    await ours.stop();

    const peers: Measurement[] = [];
    for (const mode of PROXY_MODES) {
      const trial = await ProxyTrial.prepare(bench, await referenceStack(bench, mode), population);
      bench.say(`flushing under ${trial.stack.label}`);
      await trial.coldStart();
      // Past any sync that its start had queued, which would pass for a repair.
      await sleep(3000);
      const started = performance.now();
      await trial.node.run("nft flush ruleset");
      const repaired = await trial.allAnswer(KUBE_PROXY_PATIENCE_MS);
      peers.push({
        label: trial.stack.label,
        value: performance.now() - started,
        detail: repaired ? "one run" : "not repaired by then",
      });
      await trial.stop();
    }
    const measured = kinds.map(({ what, samples }) => summarised(`Holdfast, ${what}`, samples));
    return [
      atMost("Repair of a flushed ruleset", "ms", 1000, [...measured.slice(0, 1), ...peers]),
      atMost("Slowest repair of other damage", "ms", 1000, measured.slice(1)),
    ];
  },
};
