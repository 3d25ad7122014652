import { execFileSync, spawnSync } from "node:child_process";
import { afterAll, beforeAll, expect, test } from "vitest";
import { waitFor } from "../../src/host/wait.ts";
import { holdfast, summary } from "../explain/support.ts";
import { Cluster, PATIENCE } from "./harness/cluster.ts";
import { HOLDFAST } from "./harness/holdfast.ts";
import { PAUSE_IMAGE } from "./harness/images.ts";
import { STOCK_CNI_CONFIG } from "./harness/node-software.ts";
import { waitForPods, web, webPodSpec } from "./harness/workloads.ts";

// Faults are induced under the reference plugins, and explain is given nothing but what the real programs wrote.

const SECRET = "correct-horse-battery";
let cluster;
let node;
let pods = 0;

beforeAll(async () => {
  cluster = await Cluster.start({ nodes: 1 });
  [node] = cluster.nodes;
  // Nodes share the real machine's kernel log, disks and /proc, which are no part of this test.
  for (const program of ["dmesg", "df"]) node.writeFile(`/usr/local/sbin/${program}`, "#!/bin/sh\n", 0o755);
  node.writeFile("/etc/admin.conf", cluster.pki.read("admin.conf"));
});
afterAll(() => cluster?.stop());

const onNode = (...args) => [...HOLDFAST, ...args];

/** `holdfast explain` with no path, as run on the node. */
async function explainLive() {
  const { stdout } = await node.attempt(onNode("explain", "--json", "--kubeconfig", "/etc/admin.conf"));
  return JSON.parse(stdout);
}

/** The causes that are going on, or else the verdict. */
const ongoing = (report) =>
  summary({ ...report, findings: report.findings.filter(({ state }) => state === "ongoing") });

/** Waits for `expected`, and fails at once if another cause is named on the way. */
async function expectVerdict(expected, before = []) {
  let report;
  const settled = async () => {
    report = await explainLive();
    const now = ongoing(report);
    return now === expected || !["healthy", "undetermined", ...before].includes(now);
  };
  await waitFor(expected, settled, { timeoutMs: 120_000, intervalMs: 1000 }).catch(() => {});
  expect(ongoing(report), JSON.stringify(report, null, 1)).toBe(expected);
}

/** The tests share one node, so it is mended even if the verdict is wrong. */
async function expectUntilMended(cause, mend) {
  try {
    await expectVerdict(`${cause} on node1`);
  } finally {
    await mend();
  }
}

async function startPod(spec = {}, container = {}) {
  const name = `web${++pods}`;
  await cluster.apply(web(name, 1, webPodSpec(spec, container)));
  return name;
}

/** Breaks the node, starts a pod there, expects the cause, mends it, and expects it to be over. */
async function induce(cause, damage, mend) {
  await damage();
  const pod = await startPod();
  await expectUntilMended(cause, mend);
  await waitForPods(cluster, `app=${pod}`, 1);
  await expectVerdict("healthy", [`${cause} on node1`]);
}

function withConfig(change) {
  const original = node.readFile(STOCK_CNI_CONFIG);
  return [() => node.writeFile(STOCK_CNI_CONFIG, change(original)), () => node.writeFile(STOCK_CNI_CONFIG, original)];
}

test("a cluster with no network is cni-not-installed, and healthy once it has one", async () => {
  await cluster.apply({ ...web("coredns", 1), metadata: { name: "coredns", namespace: "kube-system" } });
  await expectVerdict("cni-not-installed on node1");
  await cluster.installStockCni();
  await waitForPods(cluster, "app=coredns", 1, "kube-system");
  await expectVerdict("healthy");
});

test("a reboot is not a finding", async () => {
  await node.reboot();
  await cluster.ready();
  await waitForPods(cluster, `app=${await startPod()}`, 1);
  await expectVerdict("healthy");
  expect((await explainLive()).findings).toEqual([]);
});

test("a plugin that was removed is cni-binary-missing", () =>
  induce(
    "cni-binary-missing",
    () => node.exec("mv /opt/cni/bin/host-local /opt/host-local"),
    () => node.exec("mv /opt/host-local /opt/cni/bin/host-local"),
  ));

test("a config with a syntax error is cni-config-invalid", () =>
  induce("cni-config-invalid", ...withConfig((text) => text.slice(0, -1))));

test("a range with no free address is ip-exhausted", () =>
  induce(
    "ip-exhausted",
    () =>
      node.exec(
        "cd /run/cni/networks/stock; for n in $(seq 2 254); do [ -e 10.244.0.$n ] || echo leaked >10.244.0.$n; done",
      ),
    () => node.exec("cd /run/cni/networks/stock; rm $(grep -l leaked 10.*)"),
  ));

test("a bridge with another subnet's address is subnet-mismatch", () =>
  induce("subnet-mismatch", ...withConfig((text) => text.replace("10.244.0.0/24", "10.244.0.0/25"))));

test("a sandbox image that is gone is sandbox-image-unavailable", () =>
  induce(
    "sandbox-image-unavailable",
    () =>
      node.exec(
        `ctr -n k8s.io images export /opt/pause.tar ${PAUSE_IMAGE}; ctr -n k8s.io images ls -q | grep -v tools | xargs ctr -n k8s.io images rm`,
      ),
    () => node.exec("ctr -n k8s.io images import /opt/pause.tar"),
  ));

test("a damaged sandbox image is image-corrupt", () => {
  const blob = `$(ctr -n k8s.io images ls | awk '$1 == "${PAUSE_IMAGE}" { print $3 }')`;
  // The empty file stays on disk, where the import would adopt it, until garbage is collected. Deleting a lease forces that.
  const collect = "ctr -n k8s.io leases create --id collect; ctr -n k8s.io leases delete --sync collect";
  return induce(
    "image-corrupt",
    () =>
      node.exec(
        `digest=${blob}; : >/var/lib/containerd/io.containerd.content.v1.content/blobs/sha256/\${digest#*:}; echo $digest >/opt/digest`,
      ),
    () =>
      node.exec(`ctr -n k8s.io content rm $(cat /opt/digest); ${collect}; ctr -n k8s.io images import /opt/pause.tar`),
  );
});

test("a stopped containerd is runtime-down", () =>
  induce(
    "runtime-down",
    () => node.systemctl("stop", "containerd"),
    () => node.systemctl("start", "containerd"),
  ));

test("an address that the node no longer holds is node-ip-changed", async () => {
  const unit = node.readFile("/etc/units/kubelet");
  const restartWith = (text) => {
    node.writeFile("/etc/units/kubelet", text);
    return node.systemctl("restart", "kubelet");
  };
  await restartWith(unit.replace(`--node-ip=${node.address}`, "--node-ip=192.0.2.99"));
  await expectUntilMended("node-ip-changed", () => restartWith(unit));
  await expectVerdict("healthy", ["node-ip-changed on node1"]);
});

test("a downed lo is loopback-down", async () => {
  await node.exec("ip link set lo down");
  await expectUntilMended("loopback-down", () => node.exec("ip link set lo up"));
  await expectVerdict("healthy");
});

test("a webhook that refuses the network's DaemonSet is control-plane-needs-pod-network", async () => {
  const webhook = {
    name: "policy.example.com",
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    timeoutSeconds: 1,
    clientConfig: { service: { namespace: "default", name: "policy" } },
    rules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["pods"] }],
  };
  const kind = "ValidatingWebhookConfiguration";
  await cluster.apply({
    apiVersion: "admissionregistration.k8s.io/v1",
    kind,
    metadata: { name: "policy" },
    webhooks: [webhook],
  });
  await waitFor("the webhook to refuse pods", () =>
    cluster.kubectl("run", "trial", "--image=x", "--dry-run=server").then(
      () => false,
      () => true,
    ),
  );
  await cluster.apply(web("calico-node"));
  await expectUntilMended("control-plane-needs-pod-network", () => cluster.kubectl("delete", kind, "policy"));
  await waitForPods(cluster, "app=calico-node", 1);
  await expectVerdict("healthy", ["control-plane-needs-pod-network on node1"]);
});

test("gather holds no Secret, environment or token, and explain reads it", async () => {
  await cluster.kubectl("create", "secret", "generic", "vault", `--from-literal=key=${SECRET}`);
  await waitForPods(cluster, `app=${await startPod({}, { env: [{ name: "KEY", value: SECRET }] })}`, 1);
  node.writeFile("/var/log/kube-proxy.log", `retrying with --token=${SECRET}\n`);
  await node.exec(onNode("gather", "--kubeconfig", "/etc/admin.conf", "-o", "/var/lib/bundle.tgz"));
  const content = execFileSync("tar", ["xzOf", node.path("/var/lib/bundle.tgz")], {
    encoding: "utf8",
    maxBuffer: 1 << 28,
  });
  expect(content).toContain("retrying with --token=[redacted]");
  expect(content).not.toContain(SECRET);
  expect(JSON.parse(holdfast(["explain", "--json", node.path("/var/lib/bundle.tgz")]).stdout)).toMatchObject({
    verdict: "healthy",
    nodes: [{ name: "node1", ready: true }],
  });
});

test("on a node that is cut off and whose kubelet is dead, gather still writes to standard output", async () => {
  await node.setConnected(false);
  await waitFor(
    "the kubelet to complain",
    () => node.log("kubelet").includes("Unable to update node status"),
    PATIENCE,
  );
  await node.systemctl("stop", "kubelet");
  const [program, ...args] = node.enter(onNode("gather", "-o", "-"));
  const { stdout: input } = spawnSync(program, args, {
    env: { PATH: "/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin", KUBECONFIG: "/etc/admin.conf" },
    maxBuffer: 1 << 28,
  });
  const { findings } = JSON.parse(holdfast(["explain", "--json", "-"], { input }).stdout);
  expect(findings.filter(({ state }) => state === "ongoing")).toMatchObject([
    { cause: "apiserver-unreachable", node: "node1" },
  ]);
});
