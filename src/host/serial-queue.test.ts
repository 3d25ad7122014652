import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { SerialQueue } from "./serial-queue.ts";

test("jobs run in order and never overlap, and a failure stops no later job", async () => {
  const queue = new SerialQueue();
  const events = [];
  const job = (name) => async () => {
    events.push(`${name} starts`);
    await setImmediate();
    events.push(`${name} ends`);
    if (name === "a") throw new Error("a failed");
    return name;
  };
  const results = Promise.allSettled([queue.run(job("a")), queue.run(job("b"))]);
  expect(queue.idle).toBe(false);
  expect(await results).toMatchObject([{ reason: { message: "a failed" } }, { value: "b" }]);
  expect([events, queue.idle]).toEqual([["a starts", "a ends", "b starts", "b ends"], true]);
});
