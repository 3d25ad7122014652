import { expect, test } from "vitest";
import { dueAt } from "./schedule.ts";

const [NOW, NEVER] = [Number.NEGATIVE_INFINITY, Number.POSITIVE_INFINITY];
const IDLE = { enabled: true, dirty: false, verifyAt: undefined, retryAt: undefined, failed: false, succeeded: true };
const [DIRTY, SUSPECTED, FAILED] = [{ dirty: true }, { verifyAt: 10 }, { failed: true, retryAt: 50 }];
const [PAUSED, INCREMENTAL, DETACHED] = [
  { paused: true },
  { incremental: true },
  { incremental: true, detached: true },
];

test.each([
  ["nothing has changed", {}, {}, {}, NEVER],
  ["the plan changed", {}, DIRTY, {}, NOW],
  ["its inputs are unknown", {}, { ...DIRTY, enabled: false }, {}, NEVER],
  ["damage is suspected", {}, SUSPECTED, {}, 10],
  ["it failed, and the plan changed", {}, { ...FAILED, ...DIRTY }, {}, 50],
  ["it failed, and the kernel changed", {}, { ...FAILED, ...SUSPECTED }, {}, 10],
  ["it is unfinished, and the plan changed", {}, { retryAt: 50, ...DIRTY }, {}, NOW],
  ["a step that it follows has never succeeded", { after: ["ruleset"] }, DIRTY, {}, NEVER],
  ["another agent is active", {}, DIRTY, { phase: "standby" }, NEVER],
  ["another agent is active, and it only plans", { role: "planning" }, DIRTY, { phase: "standby" }, NOW],
  ["paused, and damage is suspected", {}, SUSPECTED, PAUSED, NEVER],
  ["paused, and the plan changed", {}, DIRTY, PAUSED, NOW],
  ["paused, and following the plan would undo an edit", {}, { ...DIRTY, ...SUSPECTED }, PAUSED, NEVER],
  ["paused, and it can follow the plan around an edit", INCREMENTAL, { ...DIRTY, ...SUSPECTED }, PAUSED, NOW],
  ["paused, and retrying it would read the edit", INCREMENTAL, FAILED, PAUSED, NEVER],
  ["paused, and its daemon went away", DETACHED, { ...FAILED, ...SUSPECTED }, PAUSED, 50],
  ["paused on a node that another agent programmed", INCREMENTAL, DIRTY, { ...PAUSED, phase: "adopting" }, NEVER],
  ["paused on a node with no pod network", {}, SUSPECTED, { ...PAUSED, phase: "bootstrapping" }, 10],
])("when a step is due: %s", (_, step, state, situation, expected) => {
  const stateOf = (name) => ({ ...IDLE, ...(name === "objects" ? state : { succeeded: false }) });
  const due = dueAt(
    { name: "objects", role: "required", ...step },
    { phase: "ready", paused: false, stateOf, ...situation },
  );
  expect(due).toBe(expected);
});
