import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { SharedSweep } from "./shared-sweep.ts";

let table, starts, sweep;
beforeEach(() => {
  vi.useFakeTimers();
  table = [1, 2, 3, 4];
  starts = [];
  sweep = new SharedSweep(async (shouldDelete) => {
    starts.push(performance.now());
    await new Promise((resolve) => setTimeout(resolve, 100));
    table = table.filter((entry) => !shouldDelete(entry));
  });
});
afterEach(() => vi.useRealTimers());

test("requests made during a walk share the next, which waits four times as long as the last took", async () => {
  const first = sweep.request((entry) => entry === 1);
  await vi.advanceTimersByTimeAsync(50);
  const later = [sweep.request((entry) => entry === 2), sweep.request((entry) => entry >= 2 && entry <= 3)];
  await vi.runAllTimersAsync();
  expect([await first, await Promise.all(later), table, starts]).toEqual([1, [1, 2], [4], [0, 500]]);
});

test("an urgent request waits only for the walk under way, however many are queued", async () => {
  sweep.request(() => false);
  await vi.advanceTimersByTimeAsync(50);
  for (let count = 0; count < 5; count++) sweep.request(() => false);
  sweep.request((entry) => entry === 4, { urgent: true });
  await vi.runAllTimersAsync();
  expect([table, starts]).toEqual([
    [1, 2, 3],
    [0, 100],
  ]);
});

test("a walk that fails rejects its requests, and the next is served", async () => {
  const failing = sweep.request(() => JSON.parse("{")).catch(() => "rejected");
  await vi.runAllTimersAsync();
  const next = sweep.request(() => true);
  await vi.runAllTimersAsync();
  expect([await failing, await next]).toEqual(["rejected", 4]);
});
