import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { addressCommand, Lab } from "../../src/lab/lab.ts";
import { probe, serve } from "../../src/lab/traffic.ts";
import { BRIEFLY, backedBy, CLUSTER_IP, web } from "./rig.ts";
import { shakeHands } from "./sctp.ts";
import { SteadySender } from "./steady-sender.ts";

const SECOND_ADDRESS = { 4: "192.0.2.77", 6: "2001:db8::77" };
const ports = (hostPort, hostIP = undefined) =>
  ["TCP", "UDP", "SCTP"].map((protocol) => ({ protocol, containerPort: 80, hostPort, hostIP }));

let lab, node, client, server;
beforeAll(async () => {
  lab = await Lab.start({ families: [4, 6], nodes: 1, each: { agentArgs: ["--no-services"] } });
  node = lab.node(1);
  await node.ip(...Object.values(SECOND_ADDRESS).map((address) => addressCommand(address, "eth0")));
  [client, server] = await Promise.all([node.addPod("client"), node.addPod("server", { ports: ports(8000) })]);
});
afterAll(() => lab?.stop());

describe.each([4, 6])("IPv%i", (family) => {
  test.each(["tcp", "udp"])(
    "a %s host port answers everyone on every address of the node, and keeps the source",
    async (protocol) => {
      for (const address of [node.address(family), SECOND_ADDRESS[family]]) {
        expect(await probe(lab.outside, address, 8000, { protocol })).toMatchObject({
          server: "server",
          seenAs: lab.outsideAddress(family),
        });
        for (const from of [client, node, server])
          expect((await probe(from, address, 8000, { protocol })).server).toBe("server");
      }
    },
  );

  test("an SCTP host port is translated both ways", async () => {
    expect(await shakeHands(lab.outside, node.address(family), 8000, server)).toEqual({
      arrivedAt: 80,
      answeredFrom: 8000,
      acknowledged: true,
    });
  });

  test("the same port of another machine, or of loopback, is left alone", async () => {
    expect((await probe(client, lab.outsideAddress(family), 8000)).outcome).toBe("refused");
    expect((await probe(node, family === 4 ? "127.0.0.1" : "::1", 8000)).outcome).toBe("refused");
  });

  test("a port with a hostIP is served there alone, from ADD until DEL", async () => {
    const pod = await node.addPod("bound", { ports: ports(8001, SECOND_ADDRESS[family]) });
    expect((await probe(lab.outside, SECOND_ADDRESS[family], 8001)).server).toBe("bound");
    expect((await probe(lab.outside, node.address(family), 8001)).outcome).toBe("refused");
    await node.removePod(pod);
    await expect.poll(() => probe(lab.outside, SECOND_ADDRESS[family], 8001, BRIEFLY)).toEqual({ outcome: "refused" });
  });

  test("a hostIP that the node does not hold captures nobody's traffic", async () => {
    const pod = await node.addPod("thief", { ports: ports(8004, lab.outsideAddress(family)) });
    for (const from of [client, node])
      expect((await probe(from, lab.outsideAddress(family), 8004)).outcome).toBe("refused");
    await node.removePod(pod);
  });

  test("a steady UDP sender reaches the first pod to have the port, and then its successor", async () => {
    using sender = new SteadySender(lab.outside, node.address(family), 8002);
    expect(await sender.ask(20)).toBe("nobody");
    for (const name of ["first", "second"]) {
      const pod = await node.addPod(name, { ports: ports(8002) });
      await expect.poll(() => sender.ask()).toBe(name);
      await node.removePod(pod);
    }
  });
});

test("ports from the runtime need no Pod object, and come back after a flush while the agent was away", async () => {
  const runtimeConfig = { portMappings: [{ HostPort: 8003, ContainerPort: 80, Protocol: "tcp", HostIP: "" }] };
  await node.addPod("container", { runtimeConfig, manifest: false });
  expect((await probe(lab.outside, node.address(), 8003)).server).toBe("container");
  await node.killAgent();
  await node.run("nft flush ruleset");
  await node.startAgent();
  expect((await probe(lab.outside, node.address(), 8003)).server).toBe("container");
});

test("a steady UDP sender reaches the successor of a pod that went while the agent was away", async () => {
  using sender = new SteadySender(lab.outside, node.address(), 8005);
  const first = await node.addPod("leaver", { ports: ports(8005) });
  await expect.poll(() => sender.ask()).toBe("leaver");
  await node.killAgent();
  await node.removePod(first);
  await node.startAgent();
  await node.addPod("heir", { ports: ports(8005) });
  await expect.poll(() => sender.ask()).toBe("heir");
});

test("a host port that someone deletes is repaired", async () => {
  await node.run("nft flush map inet holdfast host_ports4_v2");
  await expect.poll(async () => (await probe(lab.outside, node.address(), 8000)).server).toBe("server");
});

describe("with --no-services", () => {
  test("port 10256 is free, and no Service is programmed", async () => {
    lab.manifests.write("services", web(), ...backedBy(server));
    await node.killAgent();
    await node.startAgent();
    serve(node, 10256);
    expect((await probe(lab.outside, node.address(), 10256)).server).toBe("node1");
    expect(await node.run("nft list ruleset")).not.toContain(CLUSTER_IP[4]);
  });

  test("policy holds for connections that another proxy translates, and for host ports", async () => {
    const rule = `ip daddr ${CLUSTER_IP[4]} dnat to ${server.address(4)}`;
    await node.run("nft -f -", {
      input: `table ip proxy { chain services { type nat hook prerouting priority -100; ${rule}; }; }`,
    });
    const friend = await node.addPod("friend", { labels: { role: "friend" } });
    expect((await probe(client, CLUSTER_IP[4], 80)).server).toBe("server");
    lab.manifests.write("policy", {
      apiVersion: "networking.k8s.io/v1",
      kind: "NetworkPolicy",
      metadata: { name: "friends-only" },
      spec: { podSelector: {}, ingress: [{ from: [{ podSelector: { matchLabels: { role: "friend" } } }] }] },
    });
    await expect.poll(() => probe(client, CLUSTER_IP[4], 80, BRIEFLY)).toEqual({ outcome: "timeout" });
    expect(await probe(lab.outside, node.address(), 8000, BRIEFLY)).toEqual({ outcome: "timeout" });
    expect((await probe(friend, CLUSTER_IP[4], 80)).server).toBe("server");
  });
});
