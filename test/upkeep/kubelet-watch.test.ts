import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { createHost } from "./host.ts";

const QUICK = ["--probe-interval", "10ms"];

test("a kubelet that answers 500 is restarted, but only within the budget", async () => {
  await using host = await createHost();
  host.healthStatus = 500;
  host.start([...QUICK, "--budget", "2"]);
  expect((await host.reported("kubelet-hung")).msg).toContain("gave 500");
  await host.reported("restart-budget-spent");
  expect(host.calls()).toEqual(["restart kubelet", "restart kubelet"]);
});

test("a kubelet that has failed is restarted once", async () => {
  await using host = await createHost();
  host.write("units/kubelet", "failed");
  host.start(QUICK);
  await expect.poll(() => host.log.some(({ cause, resolved }) => cause === "kubelet-down" && resolved)).toBe(true);
  expect(host.calls()).toEqual(["restart kubelet"]);
});

test.for([
  ["runtime-down", { kubelet: "failed", containerd: "inactive", crio: "inactive" }],
  ["kubelet-down", { kubelet: "activating" }],
] as const)("%s is reported with no restart, where one cannot help", async ([cause, units]) => {
  await using host = await createHost();
  for (const [unit, state] of Object.entries(units)) host.write(`units/${unit}`, state);
  host.start(QUICK);
  await host.reported(cause);
  await host.passes(15);
  expect(host.calls()).toEqual([]);
});

test("a downed lo is named as the cause and raised, and the kubelet is left alone", async () => {
  await using host = await createHost();
  const { pid } = host.start(["--probe-interval", "500ms"], { isolated: true });
  await host.reported("loopback-down");
  expect(host.calls()).toEqual([]);
  expect(
    execFileSync("nsenter", ["-t", String(pid), "-n", "ip", "link", "show", "lo"], { encoding: "utf8" }),
  ).toContain(",UP");
});

test("on a k3s agent, the unit that holds the kubelet is the one restarted", async () => {
  await using host = await createHost();
  host.write("enabled", "k3s-agent\n");
  host.healthStatus = 500;
  host.start([...QUICK, "--budget", "1"]);
  await host.reported("restart-budget-spent");
  expect(host.calls()).toEqual(["restart k3s-agent"]);
});
