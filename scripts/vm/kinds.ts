/** The Debian releases that `npm run test:vm` boots. */
export const KINDS = ["bookworm", "trixie", "sid"] as const;

export type Kind = (typeof KINDS)[number];

const PACKAGES = [
  ...["linux-image-cloud-amd64", "initramfs-tools", "zstd", "e2fsprogs", "kmod", "mount"],
  ...["systemd-sysv", "udev", "dbus", "apparmor", "procps", "openssh-server", "curl"],
  ...["containerd", "runc", "containernetworking-plugins"],
  ...["iproute2", "nftables", "iptables", "conntrack", "ipset", "ipvsadm"],
];

/** podman brings the rest of what CRI-O needs, and loads its images. */
const TRIXIE_PACKAGES = ["firewalld", "podman", "crun"];

/** What a kind's disk holds beyond Debian's essential packages. A change here builds a new disk. */
export const packagesOf = (kind: Kind): string[] => [...PACKAGES, ...(kind === "trixie" ? TRIXIE_PACKAGES : [])];
