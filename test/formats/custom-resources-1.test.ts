import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { NODE_CONFIGS } from "../../src/cluster/resources/node-configs.ts";
import { CLUSTER_NETWORKS, HOST_SUBNETS, NET_NAMESPACES } from "../../src/cluster/resources/sdn.ts";
import { readGrant, readReport } from "../../src/model/config-progress.ts";
import { renderRevision } from "../../src/model/node-config.ts";

const [nodeConfig, clusterNetwork, hostSubnet, netNamespace] = parseAllDocuments(
  readFileSync("test/formats/custom-resources-1.yaml", "utf8"),
).map((document) => document.toJS());
const NODE_UID = "6f1c2b9e-0d57-4c1b-9a52-3e8f7d6c5b4a";
/** As the first release computes it. */
const REVISION = "8aa0ef1de2f0";

test("a NodeConfig keeps its meaning, its halt and its revision id, so an upgrade starts no rollout", async () => {
  const { spec, halt } = NODE_CONFIGS.parse(nodeConfig);
  expect(halt).toEqual({ revision: REVISION, node: "w2", nodeUid: NODE_UID, reason: "kubelet is failed" });
  expect(spec).toMatchObject({
    selector: [{ key: "pool" }, { key: "spot" }],
    maxUnavailable: "10%",
    healthTimeoutMs: 90_000,
    files: [
      { path: "/var/lib/kubelet/config.yaml", source: "maxPods: 77\n", mode: 0o640, restart: "kubelet", reboot: false },
      { path: "/etc/site/boot.conf", source: { namespace: "ops", name: "boot", key: "conf" }, reboot: true },
    ],
  });
  expect((await renderRevision(spec, async () => ({ values: { conf: btoa("quiet\n") } }))).id).toBe(REVISION);
});

test("a Node's annotations still say how far a rollout has come", () => {
  const annotations = {
    "holdfast.dev/desired-config": `volumes=none,workers=${REVISION}`,
    "holdfast.dev/turn-granted": "t1",
    "holdfast.dev/current-config": "workers=0b1c2d3e4f5a",
    "holdfast.dev/failed-config": `[{"config":"workers","revision":"${REVISION}","reason":"kubelet is failed","alreadyUnwell":true}]`,
    "holdfast.dev/config-state": "Degraded",
    "holdfast.dev/config-reason": "rolled back",
    "holdfast.dev/turn-requested": "t2",
  };
  expect(readGrant(annotations)).toEqual({
    desired: new Map(Object.entries({ volumes: "none", workers: REVISION })),
    turnGranted: "t1",
  });
  expect(readReport(annotations)).toEqual({
    state: "Degraded",
    reason: "rolled back",
    current: new Map([["workers", "0b1c2d3e4f5a"]]),
    failures: [{ config: "workers", revision: REVISION, reason: "kubelet is failed", alreadyUnwell: true }],
    turnRequested: "t2",
  });
});

test("openshift-sdn's objects keep their networks and tenants", () => {
  expect(CLUSTER_NETWORKS.parse(clusterNetwork)).toMatchObject({
    ranges: [{ cidr: "10.128.0.0/14" }],
    ...{ serviceNetwork: "172.30.0.0/16", mode: "multitenant", vxlanPort: 4789, mtu: 1400, faults: [] },
  });
  expect(HOST_SUBNETS.parse(hostSubnet)).toMatchObject({
    ...{ name: "w2", hostAddress: "192.0.2.2", subnet: "10.128.2.0/23", nodeUid: NODE_UID },
  });
  expect(NET_NAMESPACES.parse(netNamespace)).toMatchObject({
    ...{ name: "shop", netid: 4711, multicast: true, namespaceUid: "0a9b8c7d-6e5f-4a3b-8c2d-1e0f9a8b7c6d" },
  });
});
