import { mkdirSync, rmdirSync } from "node:fs";
import { join } from "node:path";
import { cacheFolder, ensureCached } from "../cache.ts";
import { bootstrap } from "../debian.ts";
import { KUBERNETES_BIN } from "../kubernetes-programs.ts";
import { type Kind, packagesOf } from "./kinds.ts";

/** A small initrd, since unpacking it is a good part of an emulated boot. */
const BEFORE_PACKAGES = `mkdir -p "$1/etc/initramfs-tools/conf.d" "$1/usr/share/initramfs-tools/modules.d"
  printf 'MODULES=list\\nRESUME=none\\n' >"$1/etc/initramfs-tools/conf.d/small"
  printf '%s\\n' virtio_pci virtio_blk virtio_net ext4 crc32c >"$1/usr/share/initramfs-tools/modules.d/virtio"`;

/**
 * Timers would start work in the middle of a drill, and the masked units only slow a boot down.
 * A test starts containerd and firewalld itself, once it has configured them.
 */
const FINISH = `cd "$root"
  rm -f etc/systemd/system/timers.target.wants/* etc/systemd/system/*.wants/podman* etc/cni/net.d/* etc/hostname etc/resolv.conf
  : >etc/resolv.conf; : >etc/machine-id; echo "/dev/vda / ext4 defaults 0 1" >etc/fstab
  rm -f etc/systemd/system/*.wants/firewalld.service etc/systemd/system/dbus-org.fedoraproject.FirewallD1.service
  chroot . systemctl --quiet enable systemd-networkd systemd-network-generator
  chroot . systemctl --quiet disable containerd systemd-networkd-wait-online
  chroot . systemctl --quiet mask systemd-hwdb-update systemd-journal-catalog-update ldconfig e2scrub_reap getty.target
  ssh-keygen -q -t ed25519 -N "" -C "" -f ../key
  install -D -m 600 ../key.pub root/.ssh/authorized_keys
  printf '%s\\n' 'UsePAM no' 'MaxSessions 100' >etc/ssh/sshd_config.d/tests.conf
  cp "${KUBERNETES_BIN}/kubelet" "${KUBERNETES_BIN}/kube-proxy" usr/bin/
  cp boot/vmlinuz-* ../kernel
  cp boot/initrd.img-* ../initrd
  mke2fs -q -t ext4 -E lazy_itable_init=0 -d . ../disk 6G`;

const optionsOf = (kind: Kind): string[] => [
  "--variant=apt",
  `--include=${packagesOf(kind).join(",")}`,
  `--essential-hook=${BEFORE_PACKAGES}`,
];

/** Holds `kernel`, `initrd`, root's SSH `key`, and `disk`, a sparse ext4 image. */
export const diskFolder = (kind: Kind): string => cacheFolder(kind, [optionsOf(kind), FINISH]);

export function ensureDisk(kind: Kind): void {
  ensureCached(diskFolder(kind), (folder) => {
    const root = join(folder, "root");
    mkdirSync(root);
    bootstrap({ suite: kind, root, options: optionsOf(kind), finish: FINISH });
    rmdirSync(root);
  });
}
