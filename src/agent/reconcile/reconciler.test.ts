import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { ProblemError } from "../../model/errors.ts";
import { Reconciler } from "./reconciler.ts";

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

const elapse = (milliseconds) => vi.advanceTimersByTimeAsync(milliseconds);
const fail = () => {
  throw new ProblemError("kernel-feature-missing", "no module");
};

/** Each step does `work[name]`, and notes its run in `runs`. */
function create(steps, work = {}) {
  const world = { runs: [], repairs: [], paused: false, work };
  const reconciler = new Reconciler({
    paused: () => world.paused,
    repaired: (repair) => world.repairs.push(repair),
    passEnded() {},
  });
  for (const [name, options] of Object.entries(steps)) {
    const run = (reason) => {
      world.runs.push({ name, at: performance.now(), ...reason });
      return world.work[name]?.(reason) ?? {};
    };
    reconciler.add({ name, role: "required", run, ...options });
  }
  return Object.assign(world, { reconciler, take: () => world.runs.splice(0).map(({ name }) => name) });
}

test("on standby it only plans; once active it runs every step in order, and then rests", async () => {
  const { reconciler, take } = create({ render: { role: "planning" }, ruleset: {}, objects: {} });
  reconciler.wake();
  await elapse(100);
  expect([take(), reconciler.phase]).toEqual([["render"], "standby"]);
  await reconciler.enter("adopting");
  await elapse(600_000);
  expect([take(), reconciler.phase]).toEqual([["render", "ruleset", "objects"], "ready"]);
});

test("nothing that needs a plan runs until there is one, and a step runs again only when its input is another", async () => {
  let plan;
  const { reconciler, take } = create({ loopback: {}, underlay: { inputs: () => plan && [plan] } });
  await reconciler.enter("bootstrapping");
  expect([take(), reconciler.phase]).toEqual([["loopback"], "bootstrapping"]);
  const first = {};
  for (const [next, expected] of [
    [first, ["underlay"]],
    [first, []],
    [{}, ["underlay"]],
  ]) {
    plan = next;
    reconciler.wake();
    await elapse(1);
    expect(take()).toEqual(expected);
  }
});

test("an optional step fails alone and says so, and the node becomes ready", async () => {
  const { reconciler, take } = create({ "pod-links": { role: "optional" }, objects: {} }, { "pod-links": fail });
  await reconciler.enter("adopting");
  expect([take(), reconciler.phase, reconciler.failure()]).toEqual([["pod-links", "objects"], "ready", undefined]);
  expect(reconciler.problems()).toEqual([{ cause: "kernel-feature-missing", detail: "no module" }]);
});

test("a required step that fails holds back those after it, and is retried with a back-off that churn cannot cut short", async () => {
  const { reconciler, runs, work, take } = create({ ruleset: {}, objects: { after: ["ruleset"] } }, { ruleset: fail });
  await reconciler.enter("adopting");
  for (let step = 0; step < 800; step++) {
    reconciler.invalidate("ruleset");
    await elapse(10);
  }
  expect(runs.map(({ at }) => at)).toEqual([0, 50, 150, 350, 750, 1550, 3150, 5150, 7150]);
  expect([new Set(take()), reconciler.phase]).toEqual([new Set(["ruleset"]), "adopting"]);
  work.ruleset = undefined;
  await elapse(2000);
  expect([take(), reconciler.phase, reconciler.problems()]).toEqual([["ruleset", "objects"], "ready", []]);
});

test("a burst of notifications is one verification, of the steps that it concerns", async () => {
  const { reconciler, runs } = create({ ruleset: {}, objects: { isAffectedBy: ({ kind }) => kind === "route" } });
  await reconciler.enter("adopting");
  runs.length = 0;
  for (const kind of ["route", "link", "route", "route"]) reconciler.notify({ kind });
  await elapse(1000);
  expect(runs).toMatchObject([{ name: "objects", at: 10, verify: true, planned: false }]);
});

test("damage during a pause is repaired when the pause ends", async () => {
  const world = create({ objects: { incremental: true } });
  const { reconciler, runs } = world;
  await reconciler.enter("adopting");
  runs.length = 0;
  world.paused = true;
  reconciler.suspect("objects");
  await elapse(5000);
  await reconciler.run("objects");
  expect(runs.splice(0)).toMatchObject([{ verify: false }]);
  world.paused = false;
  await elapse(500);
  expect(runs).toMatchObject([{ verify: true }]);
});

test("a fight with another program is slowed and reported, except for an ADD, and forgotten after a quiet minute", async () => {
  const repair = { cause: "ruleset-damaged", detail: "restored" };
  const { reconciler, runs } = create(
    { ruleset: {} },
    { ruleset: ({ verify }) => ({ repairs: verify ? [repair] : [] }) },
  );
  await reconciler.enter("adopting");
  for (let step = 0; step < 6000; step++) {
    reconciler.suspect("ruleset");
    await elapse(10);
  }
  const gaps = runs.slice(1).map(({ at }, index) => at - runs[index].at);
  expect(gaps).toEqual([...Array(21).fill(10), 500, 1000, 2000, 4000, 8000, 15_000, 15_000]);
  expect(reconciler.problems()).toMatchObject([{ cause: "repeated-damage" }]);

  reconciler.expedite("ruleset");
  await reconciler.run("ruleset");
  expect(runs.at(-1)).toMatchObject({ at: 60_000, verify: true });
  await elapse(60_001);
  expect(reconciler.problems()).toEqual([]);
});

test("a detached step that hangs holds up no other, and its success lets those after it run", async () => {
  let finish;
  const hang = () =>
    new Promise((resolve) => {
      finish = resolve;
    });
  const steps = { objects: {}, switch: { detached: true, after: ["objects"] }, "cni-files": { after: ["switch"] } };
  const { reconciler, take } = create(steps, { switch: hang });
  await reconciler.enter("bootstrapping");
  await elapse(10);
  await reconciler.run("objects");
  expect([take(), reconciler.phase]).toEqual([["objects", "switch", "objects"], "bootstrapping"]);
  finish({});
  await elapse(10);
  expect([take(), reconciler.phase]).toEqual([["cni-files"], "ready"]);
});

test("a loss that is reported during a run is recovered from, even in a pause", async () => {
  const world = create({ switch: { detached: true } });
  const { reconciler, runs, work } = world;
  await reconciler.enter("adopting");
  await elapse(10);
  runs.length = 0;
  world.paused = true;
  work.switch = ({ verify }) => (verify ? undefined : reconciler.recover("switch"));
  await reconciler.run("switch");
  await elapse(10);
  expect(runs).toMatchObject([{ verify: false }, { verify: true }]);
});

test("after yielding in the middle of a pass, no further step writes", async () => {
  const { reconciler, take, work } = create({ ruleset: {}, objects: {} });
  work.ruleset = () => void reconciler.enter("standby");
  await reconciler.enter("adopting");
  await elapse(10_000);
  expect([take(), reconciler.phase]).toEqual([["ruleset"], "standby"]);
});

test("an error in planning ends the pass, so that a half-made plan is never written", async () => {
  const { reconciler, take } = create({ render: { role: "planning" }, ruleset: {} }, { render: fail });
  await expect(reconciler.enter("adopting")).rejects.toThrow("no module");
  expect(take()).toEqual(["render"]);
});
