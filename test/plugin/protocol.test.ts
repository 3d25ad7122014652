import { readdirSync, readFileSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Lab } from "../../src/lab/lab.ts";
import { probe } from "../../src/lab/traffic.ts";
import { addressesInUse, isUp } from "../support/agent.ts";
import { kernelState, podLinks, records } from "../support/kernel-state.ts";

const VERSIONS = ["0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"];
let lab, node;
let serial = 0;
beforeAll(async () => {
  lab = await Lab.start({ nodes: 2, families: [4, 6] });
  node = lab.node(1);
});
afterAll(() => lab?.stop());

const sandbox = (options, on = node) => on.createPod(`pod-${++serial}`, { manifest: false, ...options });
const failure = ({ ok, body }) => (ok ? "success" : [body.code, body.msg]);

test.each(VERSIONS)("ADD, CHECK and DEL answer in version %s", async (cniVersion) => {
  const pod = sandbox();
  const { body } = await node.attach(pod, { config: { cniVersion } });
  const mtu = cniVersion === "1.1.0" ? { mtu: 1450 } : {};
  const family = (version) => (cniVersion.startsWith("0") ? { version } : {});
  const [{ address: mac }] = JSON.parse(await pod.run("ip -json link show eth0"));
  expect(body).toEqual({
    cniVersion,
    interfaces: [
      { name: expect.stringMatching(/^hfv/), mac: expect.any(String), ...mtu },
      { name: "eth0", mac, sandbox: pod.netns, ...mtu },
    ],
    ips: [
      { address: `${pod.address(4)}/32`, gateway: "10.244.1.1", interface: 1, ...family("4") },
      { address: `${pod.address(6)}/128`, gateway: "fd00:10:244:1::1", interface: 1, ...family("6") },
    ],
    routes: [
      { dst: "0.0.0.0/0", gw: "10.244.1.1" },
      { dst: "::/0", gw: "fd00:10:244:1::1" },
    ],
  });
  const later = { config: { cniVersion, prevResult: body } };
  expect(failure(await node.cni("CHECK", pod, later))).toEqual(
    cniVersion < "0.4" ? [1, expect.any(String)] : "success",
  );
  for (let repeat = 0; repeat < 2; repeat++) expect(await node.cni("DEL", pod, later)).toEqual({ ok: true, body: {} });
  expect(await pod.run("ip link")).not.toContain("eth0");
});

test.each(["holdfast", "loopback"])("%s lists its versions", async (plugin) => {
  expect((await node.cni("VERSION", undefined, { plugin })).body).toEqual({
    cniVersion: "1.1.0",
    supportedVersions: VERSIONS,
  });
});

test("loopback raises lo with no agent, and passes a previous result on", async () => {
  const pod = sandbox();
  const call = (command, config) =>
    node.cni(command, pod, { plugin: "loopback", config: { socket: "/nowhere", ...config } });
  expect((await call("CHECK")).ok).toBe(false);
  expect((await call("ADD", { cniVersion: "0.3.1" })).body.ips).toEqual([
    { version: "4", address: "127.0.0.1/8", interface: 0 },
  ]);
  expect([await isUp(pod, "lo"), (await call("CHECK")).ok]).toEqual([true, true]);
  const prevResult = { cniVersion: "1.1.0", dns: { domain: 'odd"},' } };
  expect((await call("ADD", { prevResult })).body).toEqual(prevResult);
});

test("it follows one plugin in a chain, and the stock tuning plugin can follow it", async () => {
  const pod = sandbox({ interfaceName: "net-ü1" });
  const prevResult = {
    interfaces: [{ name: "first" }],
    ips: [{ address: "198.51.100.2/24", interface: 0 }],
    dns: { domain: "example" },
  };
  const { body } = await node.cni("ADD", pod, { config: { cniVersion: "1.0.0", prevResult } });
  expect(body.interfaces.map(({ name }) => name)).toEqual(["first", expect.any(String), "net-ü1"]);
  expect([body.ips.map((ip) => ip.interface), body.dns]).toEqual([[0, 2, 2], prevResult.dns]);

  const tuned = sandbox();
  const result = (await node.attach(tuned, { config: { cniVersion: "1.0.0" } })).body;
  const output = await node.run(["/usr/lib/cni/tuning"], {
    input: JSON.stringify({
      cniVersion: "1.0.0",
      name: "holdfast",
      type: "tuning",
      mtu: 1400,
      dataDir: lab.directory,
      prevResult: result,
    }),
    env: {
      CNI_COMMAND: "ADD",
      CNI_CONTAINERID: tuned.containerId,
      CNI_NETNS: tuned.netns,
      CNI_IFNAME: "eth0",
      CNI_PATH: "/",
    },
  });
  expect((await node.cni("CHECK", tuned, { config: { prevResult: JSON.parse(output) } })).ok).toBe(true);
  expect((await probe(lab.node(2), tuned.address(), 80)).server).toBe(tuned.name);
});

test("one container can have two interfaces, and losing one leaves the other", async () => {
  const pod = sandbox();
  await node.attach(pod);
  const second = { env: { CNI_IFNAME: "net1" } };
  expect((await node.cni("ADD", pod, second)).ok).toBe(true);
  expect((await probe(node, pod.address(), 80)).server).toBe(pod.name);
  await node.cni("DEL", pod, second);
  expect((await probe(node, pod.address(6), 80)).server).toBe(pod.name);
});

test("keys are read in any letter case", async () => {
  const pod = sandbox();
  const config = {
    CNIVERSION: "1.0.0",
    Name: "holdfast",
    decoy: { socket: "/nowhere" },
    SOCKET: join(node.directories.run, "agent.sock"),
    RuntimeConfig: { Bandwidth: { IngressRate: 8e6, IngressBurst: 2 ** 32 - 1, EgressRate: 0 } },
  };
  const output = await node.run([join(node.directories.bin, "holdfast")], {
    input: JSON.stringify(config, undefined, 2),
    env: { CNI_COMMAND: "ADD", CNI_CONTAINERID: pod.containerId, CNI_NETNS: pod.netns, CNI_IFNAME: "eth0" },
  });
  const { cniVersion, interfaces } = JSON.parse(output);
  expect(cniVersion).toBe("1.0.0");
  expect(await node.run(`tc qdisc show dev ${interfaces[0].name}`)).toContain("rate 8Mbit");
});

test("an ADD that is refused, or fails half way, names the cause and leaves nothing", async () => {
  const [pod, taken, awkward] = [sandbox(), sandbox(), sandbox()];
  await node.attach(taken);
  // The link is made, and then its IPv6 address is refused.
  await awkward.run(["sh", "-c", "echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6"]);
  const snapshot = async () => [await kernelState(node), records(node), await addressesInUse(node)];
  const before = await snapshot();
  const cases = [
    [pod, { env: { CNI_NETNS: node.netns } }, 8, /node's own/],
    [pod, { env: { CNI_NETNS: lab.directory } }, 8, /not a namespace/],
    [pod, { env: { CNI_NETNS: "/proc/self/ns/mnt" } }, 8, /enter/],
    [pod, { env: { CNI_NETNS: undefined } }, 4, /CNI_NETNS/],
    [pod, { env: { CNI_CONTAINERID: "../x" } }, 4, /CNI_CONTAINERID/],
    [pod, { env: { CNI_IFNAME: "sixteen-letters-" } }, 4, /CNI_IFNAME/],
    [pod, { env: { CNI_ARGS: 'K8S_POD_NAME=a" b' } }, 4, /K8S_POD_NAME/],
    [pod, { env: { CNI_IFNAME: "lo" } }, 101, /already has lo/],
    [pod, { config: { cniVersion: "0.2.0" } }, 1, /0\.2\.0/],
    [pod, { config: { name: "" } }, 7, /name/],
    [pod, { config: { prevResult: { ips: 1 } } }, 7, /ips/],
    [pod, { config: { runtimeConfig: { portMappings: [{ hostPort: 70000, containerPort: 1 }] } } }, 7, /70000/],
    [taken, {}, 101, /already has eth0/],
    [awkward, {}, 999, /add address/],
  ];
  for (const [target, call, code, message] of cases) {
    expect(failure(await node.cni("ADD", target, call))).toEqual([code, expect.stringMatching(message)]);
  }
  await expect.poll(snapshot).toEqual(before);
  expect(await awkward.run("ip link")).not.toContain("eth0");
  expect((await probe(node, taken.address(), 80)).server).toBe(taken.name);
});

test.each(["address flush dev eth0", "link set eth0 down", "link delete eth0"])(
  "CHECK fails after, in the pod: ip %s",
  async (command) => {
    const pod = sandbox();
    await node.attach(pod);
    await pod.ip(command);
    // CHECK passes if a busy machine keeps the agent from answering in time.
    await expect.poll(async () => (await node.cni("CHECK", pod)).body.code).toBe(100);
  },
);

test("GC collects what is not listed, in its own network only, and nothing when there is no list", async () => {
  const other = lab.node(2);
  const [kept, stale, foreign] = [sandbox({}, other), sandbox({}, other), sandbox({}, other)];
  await Promise.all([other.attach(kept), other.attach(stale), other.attach(foreign, { config: { name: "second" } })]);
  const remaining = async (config) => {
    expect((await other.cni("GC", undefined, { config })).ok).toBe(true);
    return (await podLinks(other)).map(({ ifname }) => ifname).sort();
  };
  expect(await remaining({})).toHaveLength(3);
  expect(await remaining({ "cni.dev/valid-attachments": [{ containerID: kept.containerId, ifname: "eth0" }] })).toEqual(
    [kept.link, foreign.link].sort(),
  );
  expect(await remaining({ "cni.dev/attachments": null })).toEqual([foreign.link]);
  expect(await addressesInUse(other)).toEqual([1, 1]);
});

test("the plugin is static, and the socket is its owner's alone", () => {
  expect(readFileSync(join(node.directories.bin, "holdfast")).subarray(0, 4096).includes("/ld-")).toBe(false);
  expect(statSync(join(node.directories.run, "agent.sock")).mode & 0o777).toBe(0o600);
  expect(statSync(node.directories.run).mode & 0o777).toBe(0o700);
});

describe("with the agent down", () => {
  test("DEL succeeds and is carried out later, and does not take a later ADD with it", async () => {
    const [gone, again] = [sandbox(), sandbox()];
    await Promise.all([node.attach(gone), node.cni("ADD", again)]);
    await node.killAgent();
    expect([(await node.cni("DEL", gone)).ok, (await node.cni("DEL", again)).ok]).toEqual([true, true]);
    const waiting = node.attach(again);
    await node.startAgent();
    expect(failure(await waiting)).toBe("success");
    expect(await node.run("ip link")).not.toContain(gone.link);
    expect(readdirSync(join(node.directories.run, "pending"))).toEqual([]);
    expect((await probe(node, again.address(), 80)).server).toBe(again.name);
  });

  test("STATUS succeeds for a minute, even if the agent only hangs, and ADD gives code 11", async () => {
    node.agent.child.kill("SIGSTOP");
    expect(failure(await node.cni("STATUS"))).toBe("success");
    await node.killAgent();
    const awayFor = (seconds) => {
      const then = new Date(Date.now() - seconds * 1000);
      utimesSync(join(node.directories.run, "heartbeat"), then, then);
      return node.cni("STATUS");
    };
    expect([(await awayFor(50)).ok, (await awayFor(65)).body.code]).toEqual([true, 50]);
    expect(failure(await node.cni("ADD", sandbox()))).toEqual([11, expect.stringContaining("does not answer")]);
    await node.startAgent();
    expect((await awayFor(65)).ok).toBe(true);
  });
});
