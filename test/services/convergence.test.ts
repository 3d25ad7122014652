import fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { NETLINK_NETFILTER, NetlinkSocket } from "../../src/kernel/netlink/socket.ts";
import { readGeneration } from "../../src/kernel/nftables/reader.ts";
import { Lab } from "../../src/lab/lab.ts";
import { probe, startStream } from "../../src/lab/traffic.ts";
import { tableState } from "../support/kernel-state.ts";
import { randomChanges } from "./random-objects.ts";
import { answerers, BACKEND, backedBy, CLUSTER_IP, NODE_PORT, program, web } from "./rig.ts";

let lab, node, client, pods;
beforeAll(async () => {
  lab = await Lab.start({ families: [4, 6], nodes: [{ labels: { "topology.kubernetes.io/zone": "east" } }] });
  node = lab.node(1);
  [client, ...pods] = await Promise.all(["client", "one", "two", "three"].map((name) => node.addPod(name, BACKEND)));
});
afterAll(() => lab?.stop());

/** Rises by one with each transaction. */
function generation() {
  using socket = node.within(() => new NetlinkSocket(NETLINK_NETFILTER));
  return readGeneration(socket);
}

async function restart() {
  await node.killAgent();
  await node.startAgent();
}

test.each([1, 2, 3])("random changes and kills (seed %i) leave the kernel as a cold start does", async (seed) => {
  const objects = new Map();
  const [changes] = fc.sample(randomChanges(node.name, 45), { seed, numRuns: 1 });
  for (const [index, { object, deleted }] of changes.entries()) {
    if (deleted) objects.delete(object.metadata.name);
    else objects.set(object.metadata.name, object);
    if (index >= 20 && index < 25) await node.killAgent();
    if (index === 25) await node.startAgent();
    await program(lab, [...objects.values()], node.agent.running ? [node] : []);
  }
  // Old chains go just after the elements that the witness came with.
  await program(lab, [...objects.values()]);
  const warm = await tableState(node);
  // The agent must have got here by its changes alone, and not by giving up and reading the table again.
  expect(node.agent.log().filter(({ cause }) => /reconcile-failed|damaged|invalid-object/.test(cause))).toEqual([]);
  expect(warm["set svc_endpoints4_v2"].elem.length + warm["set svc_endpoints6_v2"].elem.length).toBeGreaterThan(0);

  await node.killAgent();
  await node.run("nft flush ruleset");
  await node.startAgent();
  expect(await tableState(node)).toEqual(warm);
});

/** Each state moves every endpoint, and some also change the count, the kind of chain or the policy. */
function states() {
  const [one, two, three] = pods;
  return [
    [web(), ...backedBy(one, two, three)],
    [web(), ...backedBy(two)],
    [web({ sessionAffinity: "ClientIP" }), ...backedBy(one, three)],
    [web({ sessionAffinity: "ClientIP" }), ...backedBy(two)],
    [web({ externalTrafficPolicy: "Local" }), ...backedBy(three, one)],
    [web(), ...backedBy(two)],
  ];
}

/** Opens new TCP connections until stopped, and gives what became of them. */
function hammer(from, address, port) {
  const outcomes = [];
  let going = true;
  const done = (async () => {
    while (going && outcomes.length < 20_000) outcomes.push((await probe(from, address, port)).outcome);
  })();
  return async () => {
    going = false;
    await done;
    return outcomes;
  };
}

test("no connection fails, or has to send its SYN twice, while a Service keeps changing", async () => {
  await program(lab, states()[0]);
  const stops = [
    hammer(client, CLUSTER_IP[4], 80),
    hammer(client, CLUSTER_IP[6], 80),
    hammer(lab.outside, node.address(), NODE_PORT),
  ];
  const retransmissions = () =>
    Promise.all(
      [client, lab.outside].map(
        async (host) => JSON.parse(await host.run("nstat -asjz TcpExtTCPSynRetrans")).kernel.TcpExtTCPSynRetrans,
      ),
    );
  const before = await retransmissions();
  for (let round = 0; round < 8; round++) for (const state of states()) await program(lab, state);
  for (const stop of stops) expect(new Set(await stop())).toEqual(new Set(["answered"]));
  expect(await retransmissions()).toEqual(before);
});

test("restarts lose no datagram, and write nothing to nftables", async () => {
  await program(lab, states()[0]);
  await program(lab, states()[0]);
  const before = generation();
  const streams = [startStream(client, CLUSTER_IP[4], 80, 2), startStream(lab.outside, node.address(6), NODE_PORT, 2)];
  for (let round = 0; round < 3; round++) await restart();
  for (const stream of streams)
    expect(await stream.stop()).toEqual({ sent: expect.toSatisfy((sent) => sent > 10), lost: 0 });
  expect(generation()).toBe(before);
});

test("a change of policy and endpoints, in both families, is one transaction", async () => {
  await program(lab, states()[0]);
  await program(lab, states()[0]);
  const before = generation();
  await program(lab, states()[4]);
  expect(generation()).toBe(before + 1);
});

test("a packet whose slot has just been emptied goes to the first endpoint", async () => {
  await program(lab, [web(), ...backedBy(...pods)]);
  await node.killAgent();
  // This is what a packet sees when a commit lands between its two lookups.
  const slots = ["4844:1", "4844:2"].map((slot) => `${CLUSTER_IP[4]} . tcp . 80 . ${slot}`);
  await node.run(["nft", `delete element inet holdfast svc_endpoints4_v2 { ${slots.join(", ")} }`]);
  expect(await answerers(client, CLUSTER_IP[4])).toEqual([expect.toBeOneOf(["one", "two", "three"])]);
  await node.startAgent();
});
