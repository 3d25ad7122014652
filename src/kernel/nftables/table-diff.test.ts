import { expect, test } from "vitest";
import { takeChanges } from "./element-changes.ts";
import { ACCEPT, DROP } from "./rule.ts";
import { Ruleset } from "./ruleset.ts";
import { diffTable } from "./table-diff.ts";

const HOOK = { type: "filter", name: "forward", priority: 0 };
const stateOf = (ruleset) => ({ sets: new Map(ruleset.sets), chains: new Map(structuredClone(ruleset.chains)) });

function diff(ruleset, state, owns = () => true) {
  const entries = Object.entries(diffTable(ruleset, state, owns)).filter(([, list]) => list.length > 0);
  const nameOf = (item) => (typeof item === "string" ? item : (item.name ?? item[0])).replace(/_v\d+$/, "");
  return Object.fromEntries(entries.map(([what, list]) => [what, list.map(nameOf)]));
}

function sample() {
  const ruleset = new Ruleset();
  ruleset.defineChain("base", { hook: HOOK, rules: [[ACCEPT]] });
  ruleset.defineChain("inner", { rules: [[DROP]] });
  return { ruleset, set: ruleset.defineSet("allowed", { key: ["ipv4"] }) };
}

test("a table that matches needs nothing", () => {
  const { ruleset } = sample();
  expect(diff(ruleset, stateOf(ruleset))).toEqual({});
});

test("in an empty table, the base chain is written after all that it leads to", () => {
  expect(diff(sample().ruleset, { sets: new Map(), chains: new Map() })).toEqual({
    newSets: ["allowed"],
    newChains: ["inner"],
    rewrittenChains: ["base"],
  });
});

test("chains that packets may be in are rewritten together, base chains last", () => {
  const { ruleset } = sample();
  const chains = new Map(Object.entries({ base: "empty", inner: "unknown" }));
  expect(diff(ruleset, { ...stateOf(ruleset), chains })).toEqual({ rewrittenChains: ["inner", "base"] });
});

test("a set that was dropped and defined again is read, not created", () => {
  const { ruleset, set } = sample();
  const state = stateOf(ruleset);
  ruleset.dropSet(set);
  ruleset.defineSet("allowed", { key: ["ipv4"] });
  expect(diff(ruleset, state)).toEqual({ redefinedSets: ["allowed"] });
});

test("what is not wanted is deleted, unless it is another ruleset's", () => {
  const { ruleset } = sample();
  const state = stateOf(ruleset);
  for (const name of ["stray", "host_ports_old"]) {
    state.sets.set(name, "unwanted");
    state.chains.set(name, "unknown");
  }
  const owns = (name) => !name.startsWith("host_ports");
  expect(diff(ruleset, state, owns)).toEqual({ oldSets: ["stray"], oldChains: ["stray"] });
});

test("an optional ruleset refuses a name that it could not tell from another's", () => {
  expect(() => new Ruleset("host_ports").defineChain("ports", { rules: [] })).toThrow("must begin with host_ports");
});

test("elements are added before what leads to them and removed after it, and old ranges go first", () => {
  const ruleset = new Ruleset();
  const sets = [
    ruleset.defineSet("target", { key: ["port"] }),
    ruleset.defineSet("entry", { key: ["port"] }),
    ruleset.defineSet("ranges", { key: ["ipv4", "port"], interval: true }),
  ];
  const [target, entry, ranges] = sets;
  for (const set of [target, entry]) set.put("1");
  ranges.put("10.0.0.0/8 . 1");
  takeChanges(sets);
  for (const set of [entry, target]) set.replaceAll(["2"]);
  ranges.replaceAll(["10.0.0.0/16 . 1"]);
  const order = takeChanges([...ruleset.touched]).map(
    ({ set, after }) => `${after === undefined ? "-" : "+"}${set.name.split("_")[0]}`,
  );
  expect(order).toEqual(["-ranges", "+target", "+entry", "+ranges", "-entry", "-target"]);
});
