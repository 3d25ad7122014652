import { readdirSync } from "node:fs";
import { Descriptor, libc, SO_DOMAIN, SOL_SOCKET } from "./libc.ts";

/** Since Linux 5.6, and numbered alike on every architecture. Few C libraries wrap them. */
const [PIDFD_OPEN, PIDFD_GETFD] = [434, 438];
const AF_PACKET = 17;

/**
 * Descriptors of our own for the packet sockets of a child process, which the caller must close. There are none if the
 * child has gone, or if the kernel does not allow it.
 */
export function copyPacketSockets(pid: number): number[] {
  const handle = Number(libc.syscall(PIDFD_OPEN, pid, 0, 0));
  if (handle < 0) return [];
  using child = new Descriptor(handle);
  return openDescriptors(pid).flatMap((theirs) => {
    const copy = new Descriptor(Number(libc.syscall(PIDFD_GETFD, child.fd, theirs, 0)));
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
