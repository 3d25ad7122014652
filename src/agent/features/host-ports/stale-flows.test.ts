import { expect, test } from "vitest";
import { isStaleHostPortFlow } from "./stale-flows.ts";

const end = (text) => ({ address: text.split(":")[0], port: Number(text.split(":")[1]) });
const flow = (aimedAt, sentTo, protocol = "udp") => ({ aimedAt: { ...end(aimedAt), protocol }, sentTo: end(sentTo) });

const mapping = (backend) => ({ hostAddress: undefined, protocol: "udp", hostPort: 53, backend: end(backend) });
test.each([
  ["to the pod that has it", flow("192.0.2.1:53", "10.244.0.2:5353"), false],
  ["to the pod that had it", flow("192.0.2.1:53", "10.244.0.1:5353"), true],
  ["to a pod that went unseen", flow("192.0.2.1:53", "10.244.0.9:5353"), true],
  ["that began before any pod had it", flow("192.0.2.1:53", "192.0.2.1:53"), true],
  ["to the same port of another machine", flow("192.0.2.9:53", "192.0.2.9:53"), false],
  ["that a Service took first", flow("192.0.2.1:53", "10.244.7.7:53"), false],
])("whether a host port's flow %s is stale", (_, given, stale) => {
  const known = {
    mappings: [mapping("10.244.0.2:5353")],
    withdrawn: [mapping("10.244.0.1:5353")],
    nodeAddresses: new Set(["192.0.2.1"]),
    isVacant: (address) => address === "10.244.0.9",
  };
  expect(isStaleHostPortFlow(given, known)).toBe(stale);
});
