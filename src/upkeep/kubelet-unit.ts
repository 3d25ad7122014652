import type { HostRoot } from "./host-root.ts";

/** k3s has the kubelet built in, and names its unit by the node's role, so one DaemonSet meets both names. */
const USUAL_UNITS = ["kubelet", "k3s", "k3s-agent"] as const;

/** The first usual unit that is enabled on this node. */
export async function findKubeletUnit(host: HostRoot): Promise<string> {
  for (const unit of USUAL_UNITS) {
    if ((await host.attempt("systemctl", ["is-enabled", unit])).failure === undefined) return unit;
  }
  return USUAL_UNITS[0];
}

/** k3s starts its containerd itself, so that runtime is down whenever the kubelet's unit is, and is not the cause. */
export const runsInKubeletUnit = (runtimeSocket: string | undefined): boolean =>
  runtimeSocket?.startsWith("/run/k3s/") ?? false;
