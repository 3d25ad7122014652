import { join } from "node:path";
import { KUBERNETES_BIN } from "../../../scripts/kubernetes-programs.ts";
import type { ApiClient } from "../../../src/cluster/api-client.ts";
import { waitFor } from "../../../src/host/wait.ts";
import { type Address, formatEndpoint } from "../../../src/model/address.ts";
import { Pki } from "./pki.ts";

export interface ControlPlaneSettings {
  readonly address: string;
  /** The API server's. etcd takes the two after it, on 127.0.0.1. */
  readonly port: number;
  /** Where the programs find the files of the `Pki`. */
  readonly pki: string;
  readonly data: string;
  readonly podCidrs: string;
  readonly serviceCidrs: string;
  readonly admissionPlugins?: readonly string[];
  readonly apiServerFlags?: readonly string[];
  readonly controllerManagerFlags?: readonly string[];
}

export const kubernetesProgram = (name: string): string => join(KUBERNETES_BIN, name);

/** These keep kube-proxy from writing machine-wide sysctls, and from needing more privilege. */
export const KUBE_PROXY_RESTRAINTS = [
  "--oom-score-adj=0",
  "--conntrack-max-per-core=0",
  "--conntrack-tcp-timeout-established=0",
  "--conntrack-tcp-timeout-close-wait=0",
];

export async function controlPlanePki(directory: string, address: string, port: number, root?: Pki): Promise<Pki> {
  const pki = await Pki.create(directory, `https://${formatEndpoint(address as Address, port)}`, root);
  const names = [`IP:${address}`, "IP:127.0.0.1", "IP:10.96.0.1", "DNS:kubernetes.default.svc"];
  await Promise.all([
    pki.certify("api", "/CN=kube-apiserver", names),
    pki.issue("admin", "/O=system:masters/CN=admin"),
    ...["kube-controller-manager", "kube-scheduler", "kube-proxy"].map((name) => pki.issue(name, `/CN=system:${name}`)),
  ]);
  return pki;
}

export async function apiServerReady(client: ApiClient): Promise<void> {
  const ask = (): Promise<string> => client.text("GET", "/readyz", { timeoutMs: 5000 });
  await waitFor("the API server", ask, { timeoutMs: 240_000, intervalMs: 200 });
}

/** The command line of each control plane program. */
export function controlPlaneCommands(settings: ControlPlaneSettings) {
  const { address, port, pki, data, podCidrs, serviceCidrs } = settings;
  const etcd = `http://127.0.0.1:${port + 1}`;
  const common = ["--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400"];
  return {
    etcd: [
      kubernetesProgram("etcd"),
      `--data-dir=${data}/etcd`,
      `--listen-client-urls=${etcd}`,
      `--advertise-client-urls=${etcd}`,
      `--listen-peer-urls=http://127.0.0.1:${port + 2}`,
    ],
    "kube-apiserver": [
      kubernetesProgram("kube-apiserver"),
      `--etcd-servers=${etcd}`,
      `--advertise-address=${address}`,
      `--secure-port=${port}`,
      `--service-cluster-ip-range=${serviceCidrs}`,
      "--authorization-mode=Node,RBAC",
      `--enable-admission-plugins=${["NodeRestriction", ...(settings.admissionPlugins ?? [])].join(",")}`,
      "--allow-privileged",
      `--client-ca-file=${pki}/ca.crt`,
      `--tls-cert-file=${pki}/api.crt`,
      `--tls-private-key-file=${pki}/api.key`,
      "--service-account-issuer=https://kubernetes.default.svc",
      `--service-account-key-file=${pki}/service-account.key`,
      `--service-account-signing-key-file=${pki}/service-account.key`,
      `--kubelet-client-certificate=${pki}/admin.crt`,
      `--kubelet-client-key=${pki}/admin.key`,
      `--kubelet-certificate-authority=${pki}/ca.crt`,
      "--kubelet-preferred-address-types=InternalIP",
      ...(settings.apiServerFlags ?? []),
    ],
    "kube-controller-manager": [
      kubernetesProgram("kube-controller-manager"),
      ...common,
      `--kubeconfig=${pki}/kube-controller-manager.conf`,
      "--allocate-node-cidrs",
      `--cluster-cidr=${podCidrs}`,
      `--service-cluster-ip-range=${serviceCidrs}`,
      "--use-service-account-credentials",
      `--service-account-private-key-file=${pki}/service-account.key`,
      `--root-ca-file=${pki}/ca.crt`,
      `--flex-volume-plugin-dir=${data}/flex`,
      ...(settings.controllerManagerFlags ?? []),
    ],
    "kube-scheduler": [kubernetesProgram("kube-scheduler"), ...common, `--kubeconfig=${pki}/kube-scheduler.conf`],
  };
}
