import { constants, fstatSync, openSync, statfsSync, statSync } from "node:fs";
import { call, Descriptor, libc } from "./libc.ts";

const CLONE_NEWNET = 0x40000000;
const NSFS_MAGIC = 0x6e736673;
const OWN = "/proc/thread-self/ns/net";

export class NetworkNamespace extends Descriptor {
  static open(path: string): NetworkNamespace {
    // Check the file system's type first: opening a FIFO would block, and opening a device can have effects.
    if (statfsSync(path).type !== NSFS_MAGIC) throw new Error(`${path} is not a namespace`);
    return new NetworkNamespace(openSync(path, constants.O_RDONLY | constants.O_NONBLOCK));
  }

  /** For a descriptor that its owner closes. The kernel refuses to enter anything but a network namespace. */
  static borrow(fd: number): NetworkNamespace {
    return Object.assign(new NetworkNamespace(fd), { [Symbol.dispose]() {} });
  }

  isOwn(): boolean {
    const [mine, other] = [statSync(OWN), fstatSync(this.fd)];
    return mine.ino === other.ino && mine.dev === other.dev;
  }

  /** A namespace belongs to a thread, so `work` must be synchronous. Sockets that it opens stay in the namespace. */
  within<T>(work: () => T): T {
    using home = new Descriptor(openSync(OWN, "r"));
    call("enter the network namespace", libc.setns, this.fd, CLONE_NEWNET);
    try {
      return work();
    } finally {
      // If the thread cannot return to the node's namespace, the agent would program the pod's network, so it must die.
      if (libc.setns(home.fd, CLONE_NEWNET) !== 0) process.abort();
    }
  }
}
