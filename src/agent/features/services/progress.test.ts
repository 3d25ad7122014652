import { expect, test } from "vitest";
import { Progress } from "./progress.ts";

function synced() {
  const progress = new Progress();
  progress.rendered(0);
  progress.committed(0);
  return progress;
}

test("a proxy is healthy before its first sync, however long that takes", () => {
  const progress = new Progress();
  progress.changed(0);
  expect(progress.healthy(1e6)).toBe(true);
});

test("an idle proxy stays healthy", () => {
  expect(synced().healthy(1e9)).toBe(true);
});

test("a change that has not reached the kernel in 60 s is unhealthy, through any number of retries, until it does", () => {
  const progress = synced();
  progress.changed(1000);
  progress.rendered(1001);
  progress.changed(50_000);
  progress.rendered(50_001);
  expect([progress.healthy(61_000), progress.healthy(61_001)]).toEqual([true, false]);
  expect(progress.committed(70_000)).toBe(69_000);
  expect(progress.healthy(70_000)).toBe(true);
});

test("a commit does not excuse a change that arrived after it was rendered", () => {
  const progress = synced();
  progress.rendered(10);
  progress.changed(20);
  progress.committed(30);
  expect(progress.healthy(60_021)).toBe(false);
});

test("an agent that takes over after standing by for an hour is healthy", () => {
  const progress = new Progress();
  progress.rendered(0);
  progress.resume(3_600_000);
  expect(progress.healthy(3_600_001)).toBe(true);
});
