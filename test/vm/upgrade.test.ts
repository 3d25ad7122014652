import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { FIRST_RELEASE } from "../../scripts/first-release.ts";
import { productImage } from "../../scripts/image/product.ts";
import { DEFAULT_IMAGE } from "../../src/install/settings.ts";
import { AGENT_SELECTOR, applyInstall, rolledOut } from "../cluster/harness/holdfast.ts";
import { run } from "../cluster/harness/run.ts";
import { duringStreams } from "../cluster/harness/stream.ts";
import { urlOf } from "../cluster/harness/workloads.ts";
import { agentStatus, KIND, useSite } from "./harness/site.ts";
import { expectTraffic, holdConnection, serviceUrl, startPods } from "./harness/traffic.ts";

const site = useSite();
let pair;

beforeAll(async () => {
  const { cluster, node } = site;
  // What the first release needs: no set of a newer nft's, and one plugin folder that suits every node.
  await node.exec("nft flush ruleset; rm -rf /opt/cni/bin; mkdir -p /opt/cni; ln -s /usr/lib/cni /opt/cni/bin");
  await cluster.importImage(readFileSync(FIRST_RELEASE.imageArchive));
  await cluster.importImage(productImage(DEFAULT_IMAGE));
  await cluster.apply(
    await run([process.execPath, FIRST_RELEASE.command, "install", `--api-server=${cluster.pki.server}`]),
  );
  await rolledOut(cluster);
  await cluster.apply({
    apiVersion: "networking.k8s.io/v1",
    kind: "NetworkPolicy",
    metadata: { name: "only-pods" },
    spec: { podSelector: {}, ingress: [{ from: [{ podSelector: {} }] }] },
  });
  pair = await startPods(site);
});

const status = () => agentStatus(site);

async function expectUnnoticed(change, version) {
  const expectOpen = await holdConnection(site, pair);
  const urls = [urlOf(pair.near.address), await serviceUrl(site, "near")];
  const totals = await duringStreams(site.cluster, [pair.far], urls, () =>
    change().then(() => rolledOut(site.cluster)),
  );
  console.log(totals);
  await expectOpen();
  expect([totals.failed, totals.answered > 20]).toEqual([0, true]);
  expect(await expectTraffic(site)).toEqual(pair);
  expect(await status()).toMatchObject({ version, ready: true, problems: [] });
}

test("an upgrade from the first release breaks no connection", () =>
  expectUnnoticed(() => applyInstall(site.cluster), DEFAULT_IMAGE.split(":")[1]));

test("nor does a rollback to it", () =>
  expectUnnoticed(
    () => site.cluster.kubectl("rollout", "undo", "-n", "kube-system", "daemonset/holdfast-agent"),
    "0.1.0",
  ));

test.runIf(KIND !== "bookworm")(
  "an upgrade rescues a node on which a newer nft's sets crash the first release",
  async () => {
    const { cluster, node } = site;
    const SEGFAULT = "139";
    const exits = ["--selector", AGENT_SELECTOR, "--output=jsonpath={..lastState.terminated.exitCode}"];
    await node.systemctl("reload", "nftables");
    await expect.poll(() => cluster.kubectl("get", "pods", "--namespace=kube-system", ...exits)).toContain(SEGFAULT);
    await applyInstall(cluster);
    await rolledOut(cluster);
    expect(await expectTraffic(site)).toEqual(pair);
  },
);
