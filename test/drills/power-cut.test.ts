import { mkdirSync, readdirSync, readFileSync, rmSync, truncateSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Lab } from "../../src/lab/lab.ts";
import { probe } from "../../src/lab/traffic.ts";
import { addressesInUse, causesOf } from "../support/agent.ts";
import { records } from "../support/kernel-state.ts";

const SMALL = { nodes: [{ subnets: ["10.244.1.0/28"] }] };
const fill = (node, count, prefix) =>
  Promise.all(Array.from({ length: count }, (_, index) => node.addPod(`${prefix}-${index}`)));

test("reboots without a DEL never exhaust a /28, even when the run directory survives", async () => {
  await using lab = await Lab.start(SMALL);
  const node = lab.node(1);
  for (const keepRunDirectory of [true, true, false, true]) {
    const pods = await fill(node, 13, "pod");
    expect(new Set(pods.map((pod) => pod.address())).size).toBe(13);
    await node.reboot({ keepRunDirectory });
    expect([await addressesInUse(node), records(node)]).toEqual([[0], []]);
    // The runtime then sends DEL for each old sandbox, with no namespace, and more than once.
    const late = () => node.cni("DEL", pods[0], { env: { CNI_NETNS: "" } });
    expect([(await late()).ok, (await late()).ok]).toEqual([true, true]);
  }
});

test("a node that reboots during a pause gets its network, and the addresses it had in use go last", async () => {
  await using lab = await Lab.start({ nodes: [{ subnets: ["10.244.1.0/29"] }] });
  const node = lab.node(1);
  const pods = await fill(node, 5, "pod");
  const freed = pods.find((pod) => pod.address() === "10.244.1.6");
  await node.removePod(freed);
  await expect
    .poll(() => readFileSync(join(node.directories.state, "addresses.json"), "utf8"))
    .toContain('["10.244.1.6"');
  node.register({ annotations: { "holdfast.dev/paused-until": new Date(Date.now() + 600_000).toISOString() } });
  await node.reboot();
  expect((await node.addPod("after")).address()).toBe("10.244.1.6");
});

test("a pod whose alias was overwritten or erased while no agent ran is recovered from its record", async () => {
  await using lab = await Lab.start(SMALL);
  const node = lab.node(1);
  const pods = await fill(node, 2, "pod");
  await node.killAgent();
  await node.ip(`link set ${pods[0].link} alias mine`);
  await node.run(["ip", "link", "set", pods[1].link, "alias", ""]);
  await node.startAgent();
  for (const pod of pods) expect((await probe(node, pod.address(), 80)).server).toBe(pod.name);
  expect((await node.run("ip link")).match(/alias holdfast\/1/g)).toHaveLength(2);
});

test("with its disk full, a node still adds pods through the last release's plugin, and says so", async () => {
  await using lab = await Lab.start({ nodes: [{ agent: false }] });
  const node = lab.node(1);
  const { bin } = node.directories;
  await node.run(`mount -t tmpfs -o size=3m tmpfs ${bin}`);
  try {
    await node.startAgent();
    await node.killAgent();
    await node.attempt(["sh", "-c", `echo older >> ${bin}/holdfast; cat /dev/zero > ${bin}/filler`]);
    await node.startAgent();
    expect((await probe(node, (await node.addPod("pod")).address(), 80)).server).toBe("pod");
    expect(await causesOf(node)).toEqual(["disk-full"]);
  } finally {
    await node.run(`umount --lazy ${bin}`);
  }
});

test("empty, truncated, foreign and deleted files under running pods lose no pod", async () => {
  await using lab = await Lab.start(SMALL);
  const node = lab.node(1);
  const pods = await fill(node, 4, "old");
  await node.killAgent();
  const { run, state } = node.directories;
  const [empty, torn, foreign, deleted] = pods.map(({ link }) => join(run, "attachments", `${link}.json`));
  truncateSync(empty, 0);
  truncateSync(torn, 40);
  writeFileSync(foreign, '{"version":1,"hostPorts":7}');
  rmSync(deleted);
  writeFileSync(join(run, "rules.json"), "\0\0\0");
  writeFileSync(join(state, "addresses.json"), '{"version":1,"subnets":{"10.244.1.0/28":{"next":"x"}}}');
  await node.startAgent();

  const everyone = [...pods, ...(await fill(node, 9, "new"))];
  for (const pod of everyone) expect((await probe(node, pod.address(), 80)).server).toBe(pod.name);
  expect((await node.status()).pods.map(({ name }) => name).sort()).toEqual(everyone.map(({ name }) => name).sort());
  for (const pod of pods) expect((await node.cni("CHECK", pod)).ok).toBe(true);
  await Promise.all(pods.map((pod) => node.removePod(pod)));
  expect(await addressesInUse(node)).toEqual([9]);
});

test("results that a power cut emptied are removed from the runtime's cache, and the others stay", async () => {
  await using cut = await Lab.start({ nodes: 1, each: { agent: false } });
  const { cache } = cut.node(1).directories;
  const files = { "holdfast-a-eth0": "", "multus-cni-network-b-eth0": Buffer.alloc(700), "holdfast-c-eth0": "{}" };
  mkdirSync(cache);
  for (const [name, content] of Object.entries(files)) writeFileSync(`${cache}/${name}`, content);
  for (const name of Object.keys(files)) utimesSync(`${cache}/${name}`, 0, 0);
  await cut.node(1).startAgent();
  expect(readdirSync(cache)).toEqual(["holdfast-c-eth0"]);
  expect((await cut.node(1).status()).repairs).toMatchObject([{ cause: "cni-cache-damaged" }]);
});
