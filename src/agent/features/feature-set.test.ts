import { expect, test } from "vitest";
import { Ruleset } from "../../kernel/nftables/ruleset.ts";
import { FeatureSet } from "./feature-set.ts";

function create() {
  const table = { main: new Ruleset(), addOptional: (prefix) => new Ruleset(prefix), refusals: new Map() };
  return { table, features: new FeatureSet({}, table) };
}

const broken = () => ({ render: () => JSON.parse("{") });

test("an optional feature that throws is reported, and those after it still render", () => {
  const { features } = create();
  let rendered = false;
  features.optional("broken", broken);
  features.required("policy", () => ({
    render() {
      rendered = true;
    },
  }));
  features.render({});
  expect([rendered, features.problems()]).toEqual([
    true,
    [{ cause: "reconcile-failed", detail: expect.stringContaining("The broken feature is not working") }],
  ]);
});

test("a required feature that throws stops the render", () => {
  const { features } = create();
  features.required("broken", broken);
  expect(() => features.render({})).toThrow(SyntaxError);
});

test("a feature whose rules were refused is not told that they are committed, and is repaired once they are", () => {
  const { features, table } = create();
  const calls = [];
  features.optional("host-ports", ({ ruleset }) => {
    table.refusals.set(ruleset, new Error("refused"));
    return { committed: () => calls.push("committed"), repaired: () => calls.push("repaired") };
  });
  features.committed({ repaired: false });
  expect([calls.length, features.problems().length]).toEqual([0, 1]);
  table.refusals.clear();
  features.committed({ repaired: false });
  expect([calls, features.problems()]).toEqual([["committed", "repaired"], []]);
});

test("features hear of departures before arrivals, and nothing of a pod that came and went between renders", () => {
  const { features } = create();
  const heard = [];
  features.required("listener", () => ({ setAttachment: (id, pod) => heard.push(`${pod ? "+" : "-"}${id}`) }));
  features.announce("old", { id: "old" });
  features.render({});
  for (const id of ["new", "brief"]) features.announce(id, { id });
  for (const id of ["brief", "old"]) features.announce(id, undefined);
  features.render({});
  expect(heard).toEqual(["+old", "-old", "+new"]);
});

test("a pod on which an optional feature throws costs it no other pod, and stays reported until it leaves", () => {
  const { features } = create();
  const heard = [];
  const setAttachment = (id, pod) => heard.push(pod ? JSON.parse(pod.text) : `-${id}`);
  features.optional("picky", () => ({ setAttachment }));
  features.announce("bad", { id: "bad", text: "{" });
  features.announce("good", { id: "good", text: '"+good"' });
  features.render({});
  features.render({});
  expect([heard, features.problems().length]).toEqual([["+good"], 1]);
  features.announce("bad", undefined);
  features.render({});
  expect([heard, features.problems()]).toEqual([["+good", "-bad"], []]);
});
