/** What the kernel remembers about clients: session affinity, and UDP flows. */
import { once } from "node:events";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Lab } from "../../src/lab/lab.ts";
import { connectTcp } from "../../src/lab/sockets.ts";
import { probe, serve } from "../../src/lab/traffic.ts";
import { DRAINING, everyProtocol, slice, UNREADY } from "./objects.ts";
import {
  answerers,
  BACKEND,
  BALANCER_IP,
  backedBy,
  CLUSTER_IP,
  NODE_PORT,
  program,
  routeFromOutside,
  web,
} from "./rig.ts";
import { SteadySender } from "./steady-sender.ts";

let lab, node, client, pods, one, two;
beforeAll(async () => {
  lab = await Lab.start({ families: [4, 6], nodes: 1 });
  node = lab.node(1);
  [client, ...pods] = await Promise.all(["client", "one", "two", "three"].map((name) => node.addPod(name, BACKEND)));
  [one, two] = pods;
  await routeFromOutside(lab, node);
});
afterAll(() => lab?.stop());

describe.each([4, 6])("affinity over IPv%i", (family) => {
  const address = CLUSTER_IP[family];
  const sticky = (timeoutSeconds = undefined, more = {}) =>
    web({ sessionAffinity: "ClientIP", sessionAffinityConfig: { clientIP: { timeoutSeconds } }, ...more });
  const remembered = async () =>
    JSON.parse(await node.run(`nft -j list set inet holdfast svc_affinity${family}_v2`)).nftables[1].set.elem?.map(
      ({ elem }) => elem,
    ) ?? [];
  const startAfresh = async (objects) => {
    await program(lab, []);
    await expect.poll(remembered).toEqual([]);
    await program(lab, objects);
  };

  test("a client keeps its endpoint by every address, as others come and go, and across a restart", async () => {
    await startAfresh([sticky(), ...backedBy(one, two)]);
    const { server } = await probe(client, address, 80);
    expect(await remembered()).toMatchObject([{ timeout: 10800 }]);
    await program(lab, [sticky(), ...backedBy(...pods)]);
    await node.killAgent();
    await node.startAgent();
    for (const [to, port] of [
      [address, 80],
      [BALANCER_IP[family], 80],
      [node.address(family), NODE_PORT],
    ]) {
      expect(await answerers(client, to, port, 20)).toEqual([server]);
    }
  });

  test("different clients are spread over the endpoints, and keep their addresses under Local", async () => {
    await startAfresh([sticky(600, { externalTrafficPolicy: "Local" }), ...backedBy(...pods)]);
    const sources = Array.from({ length: 50 }, (_, index) =>
      family === 4 ? `192.0.2.${100 + index}` : `2001:db8::${100 + index}`,
    );
    await lab.outside.ip(...sources.map((source) => `address add ${source} dev switch${family === 6 ? " nodad" : ""}`));
    const round = () =>
      Promise.all(sources.map((source) => probe(lab.outside, BALANCER_IP[family], 80, { from: { address: source } })));
    const first = await round();
    expect(new Set(first.map(({ server }) => server)).size).toBe(3);
    expect(first.map(({ seenAs }) => seenAs)).toEqual(sources);
    expect(await round()).toEqual(first);
  });

  test("a client leaves an endpoint that is not ready, and is not pulled back when it returns", async () => {
    await startAfresh([sticky(), ...backedBy(one)]);
    expect((await probe(client, address, 80)).server).toBe("one");
    await program(lab, [sticky(), ...backedBy([one, UNREADY], two)]);
    expect(await answerers(client, address)).toEqual(["two"]);
    await expect.poll(remembered).toHaveLength(1);
    await program(lab, [sticky(), ...backedBy(one, two)]);
    expect(await answerers(client, address)).toEqual(["two"]);
  });

  test("each connection renews the timeout, and the client is forgotten when it runs out", async () => {
    await startAfresh([sticky(600), ...backedBy(one)]);
    await probe(client, address, 80);
    await expect.poll(async () => (await remembered())[0].expires).toBeLessThan(600);
    await program(lab, [sticky(1), ...backedBy(one)]);
    await probe(client, address, 80);
    await expect.poll(remembered).toEqual([]);
  });
});

describe.each([4, 6])("a steady UDP sender over IPv%i", (family) => {
  const address = CLUSTER_IP[family];

  test.each(["cluster IP", "node port"])("moves on when the endpoint behind a %s leaves", async (kind) => {
    await program(lab, [web(), ...backedBy(one)]);
    using sender =
      kind === "node port"
        ? new SteadySender(lab.outside, node.address(family), NODE_PORT)
        : new SteadySender(client, address, 80);
    await expect.poll(() => sender.ask()).toBe("one");
    await program(lab, [web(), ...backedBy(two)]);
    await expect.poll(() => sender.ask()).toBe("two");
  });

  test("is served although it began before the Service existed", async () => {
    await program(lab, []);
    using sender = new SteadySender(client, address, 80);
    await sender.ask(1);
    await expect.poll(() => sender.entryOn(node)).not.toBe("");
    await program(lab, [web(), ...backedBy(one)]);
    await expect.poll(() => sender.ask()).toBe("one");
  });

  test.each([
    ["is scaled to zero", () => [web(), ...backedBy()]],
    ["is deleted", () => []],
  ])("stops reaching the pod when the Service %s", async (_, after) => {
    await program(lab, [web(), ...backedBy(one)]);
    using sender = new SteadySender(client, address, 80);
    await expect.poll(() => sender.ask()).toBe("one");
    await program(lab, after());
    await expect.poll(() => sender.entryOn(node)).toBe("");
    expect(await sender.ask()).toBe("nobody");
  });

  test("follows a change of target port", async () => {
    const moved = serve(Object.assign(Object.create(one), { name: "moved" }), 9090);
    await program(lab, [web(), ...backedBy(one)]);
    using sender = new SteadySender(client, address, 80);
    await expect.poll(() => sender.ask()).toBe("one");
    await program(lab, [web(), slice("web", [one.address(family)], { ports: everyProtocol(9090) })]);
    await expect.poll(() => sender.ask()).toBe("moved");
    moved.close();
  });

  test("keeps its entry to a draining pod through a restart, which clears what went stale meanwhile and spares TCP", async () => {
    await program(lab, [web(), ...backedBy(one)]);
    using kept = new SteadySender(client, address, 80);
    await expect.poll(() => kept.ask()).toBe("one");
    await program(lab, [web(), ...backedBy([one, DRAINING], two)]);
    using stranded = new SteadySender(client, address, 80);
    await expect.poll(() => stranded.ask()).toBe("two");
    const connection = connectTcp(client, address, 80);
    expect(String(await once(connection, "data"))).toMatch(/^two /);
    const entry = await kept.entryOn(node);

    await node.killAgent();
    await program(lab, [web(), ...backedBy([one, DRAINING], pods[2])], []);
    await node.startAgent();
    await expect.poll(() => stranded.ask()).toBe("three");
    expect(await kept.entryOn(node)).toBe(entry);
    connection.end("still there");
    expect(String(await once(connection, "data"))).toBe("still there");
  });
});

test("a UDP flow that began while our table was missing is served after the repair", async () => {
  await program(lab, [web(), ...backedBy(one)]);
  // Another table keeps conntrack running, as a host firewall would.
  await node.run("nft -f -", {
    input: "table inet other { chain nat { type nat hook postrouting priority 0; udp dport 9 masquerade; }; }",
  });
  using sender = new SteadySender(client, CLUSTER_IP[4], 80);
  node.agent.child.kill("SIGSTOP");
  await node.run("nft delete table inet holdfast");
  expect(await sender.ask()).toBe("nobody");
  expect(await sender.entryOn(node)).toContain(`src=${CLUSTER_IP[4]}`);
  node.agent.child.kill("SIGCONT");
  await expect.poll(() => sender.ask()).toBe("one");
});
