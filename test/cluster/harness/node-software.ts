/** What runs on a node besides Holdfast: containerd, the kubelet, and on request kube-proxy and the reference plugins. */
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { waitFor } from "../../../src/host/wait.ts";
import { KUBE_PROXY_RESTRAINTS } from "./control-plane.ts";
import { PAUSE_IMAGE } from "./images.ts";
import type { Machine } from "./machine.ts";
import type { Pki } from "./pki.ts";

export type ProxyMode = "iptables" | "nftables" | "ipvs" | "none";

export const PKI_DIRECTORY = "/etc/kubernetes/pki";
export const STOCK_CNI_CONFIG = "/etc/cni/net.d/20-bridge.conflist";

// `restrict_oom_score_adj` is for machines without CAP_SYS_RESOURCE.
const CONTAINERD_CONFIG = `version = 2
disabled_plugins = ["io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.zfs", "io.containerd.snapshotter.v1.devmapper"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "${PAUSE_IMAGE}"
  restrict_oom_score_adj = true
  disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/opt/cni/bin"
  conf_dir = "/etc/cni/net.d"
`;

export function copyPki(machine: Machine, pki: Pki, files: readonly string[]): void {
  for (const file of files) machine.writeFile(`${PKI_DIRECTORY}/${file}`, pki.read(file), 0o600);
}

function copyPlugin(node: Machine, name: string): void {
  node.writeFile(`/opt/cni/bin/${name}`, readFileSync(`/usr/lib/cni/${name}`), 0o755);
}

export async function startContainerd(node: Machine): Promise<void> {
  copyPlugin(node, "loopback");
  mkdirSync(node.path("/etc/cni/net.d"), { recursive: true });
  node.writeFile("/etc/containerd/config.toml", CONTAINERD_CONFIG);
  await node.addUnit("containerd", ["containerd"]);
  await waitFor(`containerd on ${node.name}`, () => existsSync(node.path("/run/containerd/containerd.sock")));
}

export async function importImage(node: Machine, archive: Uint8Array): Promise<void> {
  await node.exec(node.importCommand, { input: archive });
}

export async function startKubelet(node: Machine, pki: Pki, dualStack: boolean, overrides: object = {}): Promise<void> {
  await pki.issue(node.name, `/O=system:nodes/CN=system:node:${node.name}`, [`IP:${node.address}`]);
  copyPki(node, pki, ["ca.crt", "kube-proxy.conf", ...["crt", "key", "conf"].map((end) => `${node.name}.${end}`)]);
  const identity = `${PKI_DIRECTORY}/${node.name}`;
  const config = {
    apiVersion: "kubelet.config.k8s.io/v1beta1",
    kind: "KubeletConfiguration",
    authentication: { x509: { clientCAFile: `${PKI_DIRECTORY}/ca.crt` } },
    tlsCertFile: `${identity}.crt`,
    tlsPrivateKeyFile: `${identity}.key`,
    containerRuntimeEndpoint: "unix:///run/containerd/containerd.sock",
    cgroupDriver: "cgroupfs",
    failSwapOn: false,
    // Nothing answers there. It spares a warning event for each pod.
    clusterDNS: ["10.96.0.10"],
    // Fail rather than write a machine-wide sysctl.
    protectKernelDefaults: true,
    oomScoreAdj: 0,
    maxOpenFiles: Number(/Max open files\s+\S+\s+(\d+)/.exec(readFileSync("/proc/self/limits", "utf8"))?.[1]),
    volumePluginDir: "/var/lib/flex",
    // There is no registry to pull an image from again.
    imageGCHighThresholdPercent: 100,
    evictionHard: { "memory.available": "50Mi" },
    nodeStatusUpdateFrequency: "2s",
    ...overrides,
  };
  node.writeFile("/var/lib/kubelet/config.yaml", `${JSON.stringify(config, null, 2)}\n`);
  await node.addUnit("kubelet", [
    "kubelet",
    "--config=/var/lib/kubelet/config.yaml",
    `--kubeconfig=${identity}.conf`,
    `--node-ip=${dualStack ? `${node.address},${node.address6}` : node.address}`,
    "--v=2",
  ]);
}

export async function setKubeProxy(node: Machine, mode: ProxyMode, podCidrs: string): Promise<void> {
  await node.removeUnit("kube-proxy");
  // It exits with an error on kernels without IPVS, having cleaned up the rest.
  if (node.log("kube-proxy")) await node.attempt(["kube-proxy", "--cleanup"]);
  if (mode === "none") return;
  await node.addUnit("kube-proxy", [
    "kube-proxy",
    `--kubeconfig=${PKI_DIRECTORY}/kube-proxy.conf`,
    `--proxy-mode=${mode}`,
    `--cluster-cidr=${podCidrs}`,
    ...KUBE_PROXY_RESTRAINTS,
    "--v=2",
  ]);
}

/** The reference `bridge` and `host-local` plugins. `routes` maps each other node's subnet to its address. */
export async function installStockCni(
  node: Machine,
  subnet: string,
  routes: ReadonlyMap<string, string>,
): Promise<void> {
  copyPlugin(node, "bridge");
  copyPlugin(node, "host-local");
  const route = (): Promise<string> =>
    node.exec(
      [
        "echo 1 >/proc/sys/net/ipv4/ip_forward",
        ...[...routes].map(([to, via]) => `ip route replace ${to} via ${via}`),
      ].join("\n"),
    );
  node.bootSteps.push(route);
  await route();
  const ipam = { type: "host-local", dataDir: "/run/cni/networks", ranges: [[{ subnet }]] };
  const plugins = [{ type: "bridge", bridge: "cni0", isDefaultGateway: true, hairpinMode: true, ipam }];
  node.writeFile(STOCK_CNI_CONFIG, JSON.stringify({ cniVersion: "1.0.0", name: "stock", plugins }));
}

/** Kubelet settings that cap the back-off between a container's restarts, which otherwise grows to five minutes. */
export const restartingWithin = (period: string) => ({
  featureGates: { KubeletCrashLoopBackOffMax: true },
  crashLoopBackOff: { maxContainerRestartPeriod: period },
});
