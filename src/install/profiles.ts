/** Where a Kubernetes distribution keeps things. */
export interface Profile {
  readonly cniConfDir: string;
  readonly cniBinDir: string;
  readonly runtimeEndpoint?: string;
  /** Where every node of such a cluster finds the API server. */
  readonly apiServer?: string;
}

/**
 * The config that comes with Debian's containerd names this folder. People often replace that config, and often not.
 */
export const DEBIAN_CNI_BIN_DIR = "/usr/lib/cni";

export const PROFILES = {
  kubeadm: { cniConfDir: "/etc/cni/net.d", cniBinDir: "/opt/cni/bin" },
  k3s: {
    // k3s points containerd at folders under /var/lib/rancher only while its flannel is on, and flannel must be off.
    cniConfDir: "/etc/cni/net.d",
    cniBinDir: "/opt/cni/bin",
    runtimeEndpoint: "/run/k3s/containerd/containerd.sock",
    // On servers the API server itself, and on agents k3s's own load balancer.
    apiServer: "https://127.0.0.1:6444",
  },
} as const satisfies Record<string, Profile>;

export type ProfileName = keyof typeof PROFILES;
