import { expect, test } from "vitest";
import { DRAINING, service, slice, UNREADY } from "../../../test/services/objects.ts";
import { NODE, planned, tell } from "../../../test/services/planned.ts";
import { isStaleServiceFlow, mayStrandFlows } from "./stale-flows.ts";

const end = (text) => ({ address: text.split(":")[0], port: Number(text.split(":")[1]) });
const flow = (aimedAt, sentTo, protocol = "udp") => ({ aimedAt: { ...end(aimedAt), protocol }, sentTo: end(sentTo) });

const planner = planned(
  service("dns", ["10.96.0.10"], { internalTrafficPolicy: "Local" }),
  slice("dns", [
    { address: "10.244.0.1", node: "here" },
    "10.244.0.2",
    { address: "10.244.0.3", ...DRAINING },
    { address: "10.244.0.4", ...UNREADY },
  ]),
);
const facts = {
  frontendAt: (destination) => planner.frontendAt(destination),
  withdrawn: new Set(["198.51.100.1 udp 80"]),
  serviceRanges: ["10.96.0.0/16"],
  otherProxyAddresses: new Set(["10.96.0.77"]),
};

test.each([
  ["to a serving endpoint that the policy would not choose", flow("10.96.0.10:80", "10.244.0.2:8080"), false],
  ["to a draining endpoint", flow("10.96.0.10:80", "10.244.0.3:8080"), false],
  ["to an endpoint that is not serving", flow("10.96.0.10:80", "10.244.0.4:8080"), true],
  ["to an old target port", flow("10.96.0.10:80", "10.244.0.1:9090"), true],
  ["that was never translated", flow("10.96.0.10:80", "10.96.0.10:80"), true],
  ["over TCP", flow("10.96.0.10:80", "10.244.0.4:8080", "tcp"), false],
  ["by an address that was withdrawn", flow("198.51.100.1:80", "10.244.0.1:8080"), true],
  ["to the real owner of a withdrawn address", flow("198.51.100.1:80", "198.51.100.1:80"), false],
  ["by a cluster IP that nobody has now", flow("10.96.0.99:80", "10.244.0.1:8080"), true],
  ["by another proxy's cluster IP", flow("10.96.0.77:80", "10.244.0.1:8080"), false],
  ["translated by somebody else", flow("192.0.2.1:80", "172.17.0.2:80"), false],
])("whether a flow %s is stale", (_, given, stale) => {
  expect(isStaleServiceFlow(given, facts)).toBe(stale);
});

test("losing an endpoint calls for a sweep, and gaining one does not", () => {
  const changing = planned(service("dns", ["10.96.0.10"]), slice("dns", ["10.244.0.1"]));
  const sweeps = (...addresses) => {
    tell(changing, slice("dns", addresses));
    return changing.update(NODE).some(mayStrandFlows);
  };
  expect([sweeps("10.244.0.1", "10.244.0.2"), sweeps("10.244.0.2"), sweeps()]).toEqual([false, true, true]);
});
