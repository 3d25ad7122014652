import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { HandOver } from "./hand-over.ts";

// Fake timers replace the global functions only.
vi.mock("node:timers/promises", () => ({ setTimeout: (ms) => new Promise((resolve) => setTimeout(resolve, ms)) }));

let node;
beforeEach(() => {
  vi.useFakeTimers();
  node = { holder: undefined, writers: new Set(), mostWriters: 0 };
});
afterEach(() => vi.useRealTimers());

const elapse = (milliseconds) => vi.advanceTimersByTimeAsync(milliseconds);
const writers = () => [...node.writers].map(({ name }) => name);

function startAgent(name, traits = {}) {
  const agent = { name, prepared: true, failure: undefined, starts: [], dead: false, ...traits };
  const lock = {
    tryAcquire() {
      if (!agent.dead) node.holder ??= agent;
      return node.holder === agent;
    },
    release() {
      if (node.holder === agent) node.holder = undefined;
    },
    askHolderToYield: async () => void (agent.dead || node.holder?.handOver.requestYield()),
  };
  const role = {
    prepared: () => agent.prepared,
    ready: () => !agent.failure,
    failure: () => agent.failure,
    async start() {
      agent.starts.push(performance.now());
      node.mostWriters = Math.max(node.mostWriters, node.writers.add(agent).size);
    },
    async stop() {
      await new Promise((resolve) => setTimeout(resolve, 700));
      node.writers.delete(agent);
    },
  };
  agent.kill = () => {
    agent.dead = true;
    node.writers.delete(agent);
    lock.release();
  };
  agent.handOver = new HandOver(lock, role, { info() {}, error() {} });
  void agent.handOver.run();
  return agent;
}

test("a newcomer writes only after the old agent has stopped, and the old one does not ask for the node back", async () => {
  const old = startAgent("old");
  await elapse(10);
  startAgent("new");
  await elapse(60_000);
  expect([writers(), node.mostWriters, old.starts.length]).toEqual([["new"], 1, 1]);
});

test("a newcomer that is not prepared waits until it is", async () => {
  startAgent("old");
  const newcomer = startAgent("new", { prepared: false });
  await elapse(60_000);
  expect(writers()).toEqual(["old"]);
  newcomer.prepared = true;
  await elapse(1000);
  expect(writers()).toEqual(["new"]);
});

test("when the newcomer dies, the old agent takes the node back", async () => {
  startAgent("old");
  const newcomer = startAgent("new");
  await elapse(5000);
  newcomer.kill();
  await elapse(100);
  expect(writers()).toEqual(["old"]);
});

test("a newcomer that keeps failing gives the node back, and tries again at least every ten minutes", async () => {
  startAgent("old");
  const { starts } = startAgent("new", { failure: "no vxlan module" });
  await elapse(2_500_000);
  const minutes = starts.slice(1).map((at, index) => Math.round((at - starts[index]) / 30_000) / 2);
  expect([minutes, writers(), node.mostWriters]).toEqual([[0.5, 2, 8, 10, 10, 10], ["old"], 1]);
});

test("an agent with no rival keeps the node, however it fails", async () => {
  const { starts } = startAgent("only", { failure: "no vxlan module" });
  await elapse(60_000);
  expect([writers(), starts.length]).toEqual([["only"], 1]);
});

test("an agent that finds another holding the lock stops writing", async () => {
  startAgent("old");
  await elapse(10);
  node.holder = undefined;
  startAgent("new");
  await elapse(2000);
  expect(writers()).toEqual(["new"]);
});
