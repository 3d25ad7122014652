#!/bin/bash
# Process 1 of a test machine, in namespaces of its own. $1 is the folder that stands for its disk.
# It prints its pid as the harness sees it, mounts its files, prints "up", and then runs units for ./systemctl.
set -eu
(($$ == 1)) || { echo "This is only for the test harness." >&2; exit 2; }
disk=$1 name=$2
read -r outer_pid _ </proc/self/stat
echo "$outer_pid"

mount -t proc proc /proc
umount -l /sys
mount -t sysfs sysfs /sys
[[ $(wc -l <"$disk/cgroup-mounts") == 1 ]] || mount -t tmpfs tmpfs /sys/fs/cgroup
while read -r -a arguments; do mkdir -p "${arguments[-1]}"; mount "${arguments[@]}"; done <"$disk/cgroup-mounts"
# Version 2 lets the kubelet make cgroups only beside no process.
if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
  mkdir -p /sys/fs/cgroup/init
  echo 1 >/sys/fs/cgroup/init/cgroup.procs
  sed 's/[^ ]*/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
fi

for folder in etc opt usr/lib/cni; do
  mkdir -p "$disk/$folder" "$disk/$folder.work"
  mount -t overlay overlay -o "lowerdir=/$folder,upperdir=$disk/$folder,workdir=$disk/$folder.work" "/$folder"
done
mkdir -p "$disk"/{lib,log/pods}
mount --bind "$disk/lib" /var/lib
mount --bind "$disk/log" /var/log
mount --bind "$disk/sbin" /usr/local/sbin
if [[ ! -e $disk/installed ]]; then
  # These are overlays by now, so this only hides what the real machine has.
  rm -rf /etc/{cni,containerd,kubernetes,units,resolv.conf,hosts,hostname,machine-id} /opt/{cni,containerd}
  mkdir -p /etc/units
  touch /etc/resolv.conf "$disk/installed"
  echo "127.0.0.1 localhost $name" >/etc/hosts
  echo "$name" >/etc/hostname
  tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
fi
cd /
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/{units,sysctl}
echo "$name" >/proc/sys/kernel/hostname

# The kubelet wants these machine-wide settings. It gets plain files that already hold them.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000 \
  "kernel/random/boot_id=$(cat /proc/sys/kernel/random/uuid)"; do
  file=$(mktemp -p /run/sysctl)
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done
# New peer groups: containers can share mounts with this machine, and nothing reaches the real one.
mount --make-rshared /

supervise() {
  while [[ -e /run/units/$1.wanted ]]; do
    sh "/etc/units/$1" >>"/var/log/$1.log" 2>&1 </dev/null 3>&- &
    echo $! >"/run/units/$1.pid"
    wait $!
    echo "init: $1 exited with $?" >>"/var/log/$1.log"
    rm -f "/run/units/$1.pid"
    [[ ! -e /run/units/$1.wanted ]] || sleep 1
  done
  rmdir "/run/units/$1.supervised"
}

set +e
mkfifo /run/units/control
exec 3<>/run/units/control 4<&0
# The harness holds our input open. If it dies, so do we.
{ cat <&4 >/dev/null; echo poweroff >&3; } &
echo up
while read -r verb unit <&3; do
  case $verb in
    start) supervise "$unit" & ;;
    reboot) exit 42 ;;
    poweroff) exit 0 ;;
  esac
done
