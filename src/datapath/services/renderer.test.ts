import fc from "fast-check";
import { expect, test } from "vitest";
import { service, slice } from "../../../test/services/objects.ts";
import { NODE, tell } from "../../../test/services/planned.ts";
import { randomChanges } from "../../../test/services/random-objects.ts";
import { Ruleset } from "../../kernel/nftables/ruleset.ts";
import { ServicePlanner } from "../../plan/services/planner.ts";
import { ServiceRenderer } from "./renderer.ts";

function pipeline() {
  const planner = new ServicePlanner();
  const ruleset = new Ruleset();
  const renderer = new ServiceRenderer(ruleset);
  renderer.setNetworks({ podSubnets: ["10.244.0.0/24"], serviceRanges: [] });
  const render = () => {
    for (const change of planner.update(NODE)) renderer.apply(change);
  };
  const content = () => ({
    chains: Object.fromEntries(ruleset.chains),
    sets: Object.fromEntries([...ruleset.sets].map(([name, set]) => [name, Object.fromEntries(set.elements)])),
  });
  return { planner, ruleset, render, content };
}

test("any sequence of changes, in any batches, wants the ruleset that a cold start would", () => {
  const property = fc.property(randomChanges("here", 30), fc.integer({ min: 1, max: 4 }), (changes, batch) => {
    const [warm, cold] = [pipeline(), pipeline()];
    const final = new Map();
    changes.forEach(({ object, deleted }, index) => {
      tell(warm.planner, object, deleted);
      if (index % batch === 0) warm.render();
      final.set(object.metadata.name, deleted ? undefined : object);
    });
    warm.render();
    for (const object of [...final.values()].reverse()) if (object) tell(cold.planner, object);
    cold.render();
    expect(warm.content()).toEqual(cold.content());
  });
  fc.assert(property, { seed: 3, numRuns: 40 });
});

test("a new endpoint changes two elements and no chain, however many Services there are", () => {
  const { planner, ruleset, render } = pipeline();
  const ports = [{ port: 80 }];
  for (let index = 0; index < 200; index++) {
    tell(planner, service(`s${index}`, [`10.96.1.${index}`], { ports }));
    tell(planner, slice(`s${index}`, ["10.244.0.1"], { ports }));
  }
  render();
  for (const set of ruleset.sets.values()) set.takePending();
  ruleset.reshaped = false;
  tell(planner, slice("s7", ["10.244.0.1", "10.244.0.2"], { ports }));
  render();
  expect([...ruleset.sets.values()].flatMap((set) => set.takePending())).toHaveLength(2);
  expect(ruleset.reshaped).toBe(false);
});
