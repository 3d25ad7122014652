import { readdirSync } from "node:fs";
import { Descriptor, libc, SO_DOMAIN, SOL_SOCKET } from "./libc.ts";

/** Since Linux 5.6, and numbered alike on every architecture. Few C libraries wrap them. */
const SYS_pidfd_open = 434;
const SYS_pidfd_getfd = 438;
const AF_PACKET = 17;

/**
 * Descriptors of our own for the packet sockets of a child process, which the caller must close. There are none if the
 * child has gone, or if the kernel does not allow it.
 */
export function copyPacketSockets(pid: number): number[] {
  const handle = Number(libc.syscall(SYS_pidfd_open, pid, 0, 0));
  if (handle < 0) return [];
  using child = new Descriptor(handle);
  return openDescriptors(pid).flatMap((theirs) => {
    const copy = new Descriptor(Number(libc.syscall(SYS_pidfd_getfd, child.fd, theirs, 0)));
    if (copy.fd < 0) return [];
    if (copy.getOption(SOL_SOCKET, SO_DOMAIN) === AF_PACKET) return [copy.fd];
    copy[Symbol.dispose]();
    return [];
  });
}

function openDescriptors(pid: number): number[] {
  try {
    return readdirSync(`/proc/${pid}/fd`).map(Number);
  } catch {
    return [];
  }
}
