import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Allocator } from "./allocator.ts";

const SUBNET = "10.244.1.0/29";
const ADDRESSES = [2, 3, 4, 5, 6].map((host) => `10.244.1.${host}`);

let directory, table, background, failing;
beforeEach(() => {
  vi.useFakeTimers();
  directory = mkdtempSync(join(tmpdir(), "holdfast-allocator-"));
  [table, background, failing] = [[], [], false];
});
afterEach(() => {
  vi.useRealTimers();
  rmSync(directory, { recursive: true });
});

const track = (source) =>
  table.push({ original: { source, destination: "192.0.2.9" }, reply: { source: "192.0.2.9" } });
const tracked = () => table.map(({ original }) => original.source);

/** Urgent walks run at once. The others wait in `background` for the test to run them. */
function create(subnets = [SUBNET]) {
  const deleteConnections = async (shouldDelete, { urgent }) => {
    if (!urgent) await new Promise((resolve) => background.push(resolve));
    if (failing) throw new Error("no conntrack");
    table = table.filter((connection) => !shouldDelete(connection));
  };
  const allocator = new Allocator(join(directory, "addresses.json"), { deleteConnections }, { warn() {} });
  allocator.setSubnets(subnets);
  return allocator;
}

const take = async (allocator, avoid = () => false) => (await allocator.allocate(avoid)).map(({ address }) => address);

test("ADDs at once get different addresses, and the one too many is told that the subnet is full", async () => {
  const allocator = create();
  const results = await Promise.allSettled(Array.from({ length: 6 }, () => take(allocator)));
  expect(results.map(({ value, reason }) => value?.[0] ?? reason.problem.cause)).toEqual([
    ...ADDRESSES,
    "ip-exhausted",
  ]);
});

test("with one family full, no address of the other is taken", async () => {
  const allocator = create(["fd00::/64", SUBNET]);
  allocator.hold(ADDRESSES);
  await expect(take(allocator)).rejects.toThrow("is full");
  expect(allocator.usage().map(({ used }) => used)).toEqual([0, 5]);
});

test("an address is never handed out with its last pod's connections", async () => {
  const allocator = create();
  allocator.hold(ADDRESSES);
  for (const address of ADDRESSES.slice(0, 2)) track(address);
  allocator.release([ADDRESSES[0]]);
  expect([await take(allocator), tracked()]).toEqual([[ADDRESSES[0]], [ADDRESSES[1]]]);
});

test("a sweep that runs late leaves the connections of the address's next pod alone", async () => {
  const allocator = create();
  allocator.hold(ADDRESSES);
  allocator.release([ADDRESSES[0]]);
  await vi.runAllTimersAsync();
  track((await take(allocator))[0]);
  expect(background).toHaveLength(1);
  background[0]();
  await vi.runAllTimersAsync();
  expect(tracked()).toEqual([ADDRESSES[0]]);
});

test("connections found at start-up may be another plugin's, so they stay until their address is taken", async () => {
  track(ADDRESSES[1]);
  const allocator = create();
  await take(allocator);
  await vi.runAllTimersAsync();
  expect([tracked(), background]).toEqual([[ADDRESSES[1]], []]);
  expect([await take(allocator), tracked()]).toEqual([[ADDRESSES[1]], []]);
});

test("if old connections cannot be cleared, the ADD fails and the address stays free", async () => {
  const allocator = create();
  allocator.hold(ADDRESSES);
  allocator.release([ADDRESSES[0]]);
  await vi.runAllTimersAsync();
  failing = true;
  await expect(take(allocator)).rejects.toThrow("no conntrack");
  failing = false;
  expect(await take(allocator)).toEqual([ADDRESSES[0]]);
});

test("the next agent carries on the order of reuse", async () => {
  const first = create();
  first.release(await take(first));
  first.reset();
  expect(await take(create())).toEqual([ADDRESSES[1]]);
});
