/** Receives a file descriptor over a Unix socket (SCM_RIGHTS), for which Node.js has no interface. */
import type { Socket } from "node:net";
import koffi from "koffi";
import { Descriptor, libc, SOL_SOCKET } from "./libc.ts";

const SCM_RIGHTS = 1;
const MSG_PEEK = 0x2;
const MSG_DONTWAIT = 0x40;
const MSG_CMSG_CLOEXEC = 0x40000000;
/** The size of `struct cmsghdr`, and that with room for exactly one descriptor. The kernel closes any others. */
const CMSG_HEADER_BYTES = 16;
const CONTROL_BYTES = CMSG_HEADER_BYTES + 4;

// The kernel follows addresses into this, so it is one block, outside the heap that V8 moves, and referenced by `peek`
// for the life of the process. If only its address were kept it would be freed, and the kernel would write into reused
// memory.
const memory = Buffer.allocUnsafeSlow(128);
const control = memory.subarray(0, 32);
const iovec = memory.subarray(32, 48);
const firstByte = memory.subarray(48, 49);
iovec.writeBigUInt64LE(koffi.address(firstByte), 0);
iovec.writeBigUInt64LE(1n, 8);

/**
 * Waits for the first data on a socket that was accepted paused, and gives the descriptor that came with it, if any.
 * It only peeks, so Node.js still reads every byte afterwards, and the kernel then drops its own copy of the
 * descriptor.
 */
export async function receiveDescriptor(socket: Socket, timeoutMs: number): Promise<Descriptor | undefined> {
  const { fd } = (socket as Socket & { _handle: { fd: number } })._handle;
  if (!peek(fd)) {
    await readable(fd, timeoutMs);
    peek(fd);
  }
  const passed = control.readInt32LE(8) === SOL_SOCKET && control.readInt32LE(12) === SCM_RIGHTS;
  return passed ? new Descriptor(control.readInt32LE(CMSG_HEADER_BYTES)) : undefined;
}

/** Fills `control`. Gives false if no data has arrived yet. */
function peek(fd: number): boolean {
  control.fill(0);
  // struct msghdr: name, namelen, iov, iovlen, control, controllen, flags.
  const header = BigUint64Array.of(0n, 0n, koffi.address(iovec), 1n, koffi.address(control), BigInt(CONTROL_BYTES), 0n);
  return libc.recvmsg(fd, header, MSG_PEEK | MSG_DONTWAIT | MSG_CMSG_CLOEXEC) >= 0;
}

function readable(fd: number, timeoutMs: number): Promise<void> {
  return new Promise((resolve) => {
    const finish = (): void => {
      clearTimeout(timer);
      poll.close();
      resolve();
    };
    const timer = setTimeout(finish, timeoutMs);
    const poll = koffi.node.poll(fd, { readable: true }, finish);
  });
}
