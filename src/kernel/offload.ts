import koffi from "koffi";
import { call, Descriptor, libc, SOCK_CLOEXEC } from "./libc.ts";

const AF_INET = 2;
const SOCK_DGRAM = 2;
const SIOCETHTOOL = 0x8946;
const ETHTOOL_STXCSUM = 0x17;
const SIZEOF_IFREQ = 40;
const IFNAMSIZ = 16;

/** Makes a link of the calling thread's namespace finish its checksums, and so stop sending oversized segments. */
export function disableChecksumOffload(linkName: string): void {
  using socket = new Descriptor(call("open a socket", libc.socket, AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  // The request holds a pointer to the command, which therefore must not move.
  const command = koffi.alloc("uint32_t", 2);
  try {
    koffi.encode(command, "uint32_t", [ETHTOOL_STXCSUM, 0], 2);
    const request = Buffer.alloc(SIZEOF_IFREQ);
    request.write(linkName, 0, IFNAMSIZ - 1);
    request.writeBigUInt64LE(koffi.address(command), IFNAMSIZ);
    call(`turn off checksum offload on ${linkName}`, libc.ioctl, socket.fd, SIOCETHTOOL, request);
  } finally {
    koffi.free(command);
  }
}
