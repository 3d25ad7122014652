import { expect, test } from "vitest";
import { DeadlineError } from "../../cluster/api-client.ts";
import { rolloutJob } from "./job.ts";

const file = { path: "/etc/a", source: { namespace: "n", name: "files", key: "a" }, reboot: false };
const config = { name: "c", uid: "u", generation: 1, spec: { selector: [], maxUnavailable: 1, files: [file] } };

test.each([
  ["that times out leaves the NodeConfig's status alone", () => Promise.reject(new DeadlineError("no answer")), []],
  ["that does not exist makes the NodeConfig Invalid", async () => undefined, ["Invalid"]],
])("a ConfigMap %s", async (_, refresh, expected) => {
  const reasons = [];
  const watch = ({ kind }) => new Map(kind === "NodeConfig" ? [["c", config]] : []);
  const client = { get: async () => ({}), patch: async (_, { status }) => reasons.push(status.conditions[1].reason) };
  await rolloutJob({ source: { watch, refresh }, client, log: { warn() {} } })();
  expect(reasons).toEqual(expected);
});
