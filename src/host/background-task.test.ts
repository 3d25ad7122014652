import { setImmediate } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { BackgroundTask } from "./background-task.ts";

test("requests made during a run share one more run", async () => {
  let runs = 0;
  const work = async () => {
    if (++runs === 1) for (let count = 0; count < 5; count++) task.request();
  };
  const task = new BackgroundTask("sweep", work, { warn: vi.fn() });
  task.request();
  await expect.poll(() => runs).toBe(2);
});

test("a run that fails is reported and repeated", async () => {
  const warn = vi.fn();
  const work = vi.fn().mockRejectedValueOnce(new Error("busy")).mockResolvedValue(undefined);
  new BackgroundTask("sweep", work, { warn }).request();
  await expect.poll(() => work.mock.calls.length).toBe(2);
  expect(warn.mock.calls).toEqual([["Cannot sweep, and will try again: busy"]]);
});

test("a request waits while the task is disabled", async () => {
  const work = vi.fn().mockResolvedValue(undefined);
  const task = new BackgroundTask("sweep", work, { warn: vi.fn() });
  task.setEnabled(false);
  task.request();
  await setImmediate();
  expect(work).not.toHaveBeenCalled();
  task.setEnabled(true);
  await expect.poll(() => work.mock.calls.length).toBe(1);
});
