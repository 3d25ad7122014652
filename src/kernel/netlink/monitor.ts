import { readdirSync } from "node:fs";
import koffi from "koffi";
import { errorCode } from "../../model/errors.ts";
import { call, Descriptor, libc, SO_DOMAIN, SOL_SOCKET } from "../libc.ts";
import type { Message } from "./message.ts";
import { AF_NETLINK, NetlinkSocket, SOL_NETLINK } from "./socket.ts";

const ADD_MEMBERSHIP = 1;
const [SO_RCVBUF, SO_ATTACH_FILTER, SO_RCVBUFFORCE, SO_PROTOCOL] = [8, 26, 33, 38];
const QUEUE_BYTES = 1 << 20;

export interface MonitorHandlers {
  message(message: Message): void;
  /** Notifications were lost, so anything may have changed. */
  overflow(): void;
}

/** Delivers the kernel's notifications on the event loop, except those that this process caused. */
export class NetlinkMonitor extends NetlinkSocket {
  private readonly poll: { close(): void };

  /** Open it after the sockets that write. */
  constructor(
    protocol: number,
    groups: readonly number[],
    private readonly handlers: MonitorHandlers,
  ) {
    super(protocol);
    if (!this.setOption(SOL_SOCKET, SO_RCVBUFFORCE, QUEUE_BYTES)) this.setOption(SOL_SOCKET, SO_RCVBUF, QUEUE_BYTES);
    this.dropFrom(ownPortIds(protocol));
    for (const group of groups) this.setOption(SOL_NETLINK, ADD_MEMBERSHIP, group);
    const poll = koffi.node.poll(this.fd, { readable: true }, function ready(this: unknown): void {
      drain();
      // libuv stops polling a socket that has reported an error, and an overflow is one.
      poll.start({ readable: true }, ready);
    });
    const drain = (): void => this.drain();
    this.poll = poll;
  }

  private drain(): void {
    for (;;) {
      try {
        const messages = this.receiveNow("read kernel notifications");
        if (!messages) return;
        for (const message of messages) this.handlers.message(message);
      } catch (error) {
        if (errorCode(error) !== "ENOBUFS") throw error;
        this.handlers.overflow();
      }
    }
  }

  /** Filters in the kernel, because one large commit of our own would overflow any queue. */
  private dropFrom(portIds: readonly number[]): void {
    const [LOAD_WORD, JUMP_IF_EQUAL, RETURN, PORT_ID_OFFSET] = [0x20, 0x15, 0x06, 12];
    const program = Buffer.allocUnsafeSlow(8 * (portIds.length + 3)).fill(0);
    program.writeUInt16LE(LOAD_WORD, 0);
    program.writeUInt32LE(PORT_ID_OFFSET, 4);
    portIds.forEach((portId, index) => {
      const offset = 8 * (index + 1);
      program.writeUInt16LE(JUMP_IF_EQUAL, offset);
      program.writeUInt8(portIds.length - index, offset + 2);
      // The filter loads words in network order.
      program.writeUInt32BE(portId, offset + 4);
    });
    program.writeUInt16LE(RETURN, program.length - 16);
    program.writeInt32LE(-1, program.length - 12);
    program.writeUInt16LE(RETURN, program.length - 8);
    const description = BigUint64Array.of(BigInt(program.length / 8), koffi.address(program));
    call("filter notifications", libc.setsockopt, this.fd, SOL_SOCKET, SO_ATTACH_FILTER, description, 16);
  }

  override [Symbol.dispose](): void {
    this.poll.close();
    super[Symbol.dispose]();
  }
}

/** Found among our descriptors, since libnftables does not tell which socket it writes with. */
function ownPortIds(protocol: number): number[] {
  return readdirSync("/proc/self/fd").flatMap((name) => {
    const socket = new Descriptor(Number(name));
    if (socket.getOption(SOL_SOCKET, SO_DOMAIN) !== AF_NETLINK) return [];
    if (socket.getOption(SOL_SOCKET, SO_PROTOCOL) !== protocol) return [];
    const address = new Uint32Array(3);
    libc.getsockname(socket.fd, address, Uint32Array.of(12));
    return address[1] ? [address[1]] : [];
  });
}
