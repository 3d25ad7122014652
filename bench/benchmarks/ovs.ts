import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { waitFor } from "../../src/host/wait.ts";
import type { CniCall, LabNode } from "../../src/lab/node.ts";
import { type LabOvs, vswitchdOf } from "../../src/lab/ovs.ts";
import type { LabPod } from "../../src/lab/pod.ts";
import { openUdp } from "../../src/lab/sockets.ts";
import type { Benchmark } from "../benchmark.ts";
import { atMost, timesLower } from "../figures.ts";
import { summarised } from "../statistics.ts";

const ADDS = 40;
const RESTARTS = 10;

type Restart = () => Promise<unknown>;

async function timeAdd(node: LabNode, name: string, call?: CniCall): Promise<number> {
  const pod = node.createPod(name, { manifest: false });
  const started = performance.now();
  const { ok, body } = await node.cni("ADD", pod, call);
  if (!ok) throw new Error(`ADD failed on ${node.name}: ${body.msg}`);
  return performance.now() - started;
}

/** The longest silence in a stream of datagrams, from just before a restart until they arrive again. */
async function timeGap(from: LabPod, to: LabPod, restart: Restart): Promise<number> {
  const [sender, receiver] = [openUdp(from, 4), openUdp(to, 4, { port: 7000 })];
  let [heardAt, longest, sentAt] = [0, 0, 0];
  receiver.on("message", (data) => {
    longest = heardAt ? Math.max(longest, performance.now() - heardAt) : 0;
    [heardAt, sentAt] = [performance.now(), Number(data.toString())];
  });
  const timer = setInterval(() => sender.send(String(performance.now()), 7000, to.address()), 2);
  try {
    await waitFor("traffic", () => heardAt);
    await restart();
    const restartedAt = performance.now();
    await waitFor("traffic after the restart", () => sentAt > restartedAt);
    return longest;
  } finally {
    clearInterval(timer);
    sender.close();
    receiver.close();
  }
}

/** Puts a node's Open vSwitch under `holdfast ovs`, and gives the two ways in which it then restarts. */
async function supervised(ovs: LabOvs): Promise<{ crash: Restart; handOver: Restart }> {
  await ovs.stop();
  let supervisor = ovs.supervise();
  await supervisor.ready();
  const starts = (): number => supervisor.output.split("Open vSwitch is up").length;
  return {
    async crash(): Promise<void> {
      const before = starts();
      process.kill(vswitchdOf(supervisor), "SIGKILL");
      await waitFor("Open vSwitch to come back", () => starts() > before);
    },
    async handOver(): Promise<void> {
      const predecessor = supervisor;
      supervisor = ovs.supervise();
      await supervisor.ready();
      await predecessor.kill();
    },
  };
}

export const benchmark: Benchmark = {
  title: "The Open vSwitch datapath",
  method: `ADD is the plugin's whole process, ${ADDS} times on each of two nodes in turn, with the pods left in place.
The gap is the longest silence in datagrams sent every 2 ms from a pod on another node, ${RESTARTS} times for each kind of restart.
The node's own ovs-vswitchd is killed with SIGKILL, and started again as soon as it has exited. On the userspace datapath
that exit takes longer for each port. Under \`holdfast ovs\`, which the DaemonSet runs, a crash is a SIGKILL too, and a
hand-over is a second supervisor taking both daemons from the first.`,
  async run(bench) {
    const lab = await bench.lab({ nodes: [{ datapath: "ovs" }, { agent: false }, { datapath: "linux" }] });
    const [node, reference] = [lab.node(1), lab.node(2)];
    const { ovs } = node;
    if (!ovs) throw new Error(`${node.name} has no Open vSwitch`);
    const label = `Holdfast, ovs (${(await node.status()).ovsDatapathType})`;
    const [client, server] = [await lab.node(3).addPod("client"), await node.addPod("server")];
    const timeGaps = async (restart: Restart): Promise<number[]> => {
      const gaps: number[] = [];
      while (gaps.length < RESTARTS) gaps.push(await timeGap(client, server, restart));
      return gaps;
    };
    const alone = await timeGaps(() => ovs.restartVswitchd());

    for (const plugin of ["bridge", "host-local"]) {
      symlinkSync(`/usr/lib/cni/${plugin}`, join(reference.directories.bin, plugin));
    }
    const ipam = { type: "host-local", subnet: reference.setting.subnets[0], dataDir: reference.directories.state };
    const config = { cniVersion: "1.0.0", name: "reference", type: "bridge", isDefaultGateway: true, ipam };
    const [ours, theirs]: [number[], number[]] = [[], []];
    for (let index = 0; index < ADDS; index++) {
      ours.push(await timeAdd(node, `ours-${index}`));
      theirs.push(await timeAdd(reference, `theirs-${index}`, { plugin: "bridge", config }));
    }
    const crowded = await timeGaps(() => ovs.restartVswitchd());
    const { crash, handOver } = await supervised(ovs);
    return [
      timesLower("ADD", "ms", 1, [summarised(label, ours), summarised("bridge + host-local", theirs)]),
      atMost("Gap in traffic when the DaemonSet's ovs-vswitchd restarts", "ms", 500, [
        summarised(`${label}, ${ADDS + 1} pods, crash`, await timeGaps(crash)),
        summarised(`${label}, ${ADDS + 1} pods, hand-over`, await timeGaps(handOver)),
      ]),
      atMost("Gap in traffic when the node's own ovs-vswitchd restarts", "ms", 500, [
        summarised(`${label}, 1 pod`, alone),
        summarised(`${label}, ${ADDS + 1} pods`, crowded),
      ]),
    ];
  },
};
