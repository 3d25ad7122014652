import fc from "fast-check";
import { expect, test } from "vitest";
import { DeltaTracker } from "./delta-tracker.ts";

test("a change that is undone before it is written leaves nothing pending", () => {
  const tracker = new DeltaTracker();
  for (let key = 0; key < 100; key++) {
    tracker.setDesired(`${key}`, "wanted");
    tracker.setDesired(`${key}`, undefined);
  }
  expect(tracker.pendingCount).toBe(0);
});

test("a reading names the keys at which the belief was wrong, and a partial one keeps the rest", () => {
  const tracker = new DeltaTracker();
  for (const key of ["kept", "changed", "lost", "unread"]) tracker.setDesired(key, key);
  tracker.takePending();
  const found = new Map(Object.entries({ kept: "kept", changed: "other", stray: "stray" }));
  expect(tracker.observe(found, (value) => value !== "unread").sort()).toEqual(["changed", "lost", "stray"]);
  expect(tracker.pendingCount).toBe(3);
});

test("after any mix of changes, edits and readings, writing what is pending gives the desired state", () => {
  const operation = fc.tuple(
    fc.constantFrom("want", "edit", "write"),
    fc.constantFrom("a", "b", "c"),
    fc.constantFrom("1", "2", undefined),
  );
  const converges = fc.property(fc.array(operation, { maxLength: 30 }), (operations) => {
    const [tracker, kernel] = [new DeltaTracker(), new Map()];
    const put = (key, value) => (value === undefined ? kernel.delete(key) : kernel.set(key, value));
    for (const [kind, key, value] of [...operations, ["write"]]) {
      if (kind === "want") tracker.setDesired(key, value);
      if (kind === "edit") {
        put(key, value);
        tracker.observe(kernel);
      }
      for (const delta of kind === "write" ? tracker.takePending() : []) {
        expect([delta.actual, delta.actual === delta.desired]).toEqual([kernel.get(delta.key), false]);
        put(delta.key, delta.desired);
      }
    }
    expect(kernel).toEqual(tracker.desired);
  });
  fc.assert(converges, { seed: 13 });
});
