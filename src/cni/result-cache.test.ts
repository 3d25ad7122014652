import { expect, test } from "vitest";
import { folder } from "../../test/explain/support.ts";
import { removeLostResults } from "./result-cache.ts";

test("an empty result that the runtime may still be writing stays", () => {
  expect(removeLostResults(folder({ "holdfast-a-eth0": "" }))).toEqual([]);
});
