import { expect, test } from "vitest";
import { proxyAnswer, serviceAnswer } from "./health-answers.ts";

test("a proxy that has fallen behind fails every check, local endpoints or not", () => {
  const behind = { healthy: false, nodeEligible: true, lastUpdated: new Date(0) };
  const answers = [
    proxyAnswer("/livez", behind, new Date()),
    proxyAnswer("/healthz", behind, new Date()),
    serviceAnswer({ namespace: "default", name: "web", port: 32000, localEndpoints: 2 }, behind),
  ];
  expect(answers).toMatchObject([
    { status: 503, body: { healthy: false } },
    { status: 503, body: { healthy: false, nodeEligible: true } },
    { status: 503, body: { localEndpoints: 2, serviceProxyHealthy: false } },
  ]);
});
