import { type Address, familyOf, fromBytes, toBytes } from "../model/address.ts";
import { isIpFamily, socketFamily } from "./netlink/family.ts";
import {
  Attributes,
  type Message,
  message,
  NLM_F_CREATE,
  NLM_F_DUMP,
  NLM_F_REPLACE,
  words,
} from "./netlink/message.ts";
import { ignoring, type NetlinkSocket } from "./netlink/socket.ts";

export const RTM_NEWADDR = 20;
export const RTM_DELADDR = 21;
export const RTM_GETADDR = 22;
const IFA_ADDRESS = 1;
const IFA_LOCAL = 2;
const IFA_FLAGS = 8;
const IFA_F_NODAD = 0x02;
const IFA_F_NOPREFIXROUTE = 0x200;

export interface LinkAddress {
  readonly linkIndex: number;
  readonly address: Address;
  readonly length: number;
}

export function decodeAddress({ body }: Message): LinkAddress | undefined {
  const attributes = new Attributes(body, 8);
  const bytes = attributes.bytes(IFA_LOCAL) ?? attributes.bytes(IFA_ADDRESS);
  if (!bytes || !isIpFamily(body[0])) return undefined;
  return { linkIndex: body.readUInt32LE(4), address: fromBytes(bytes), length: body.readUInt8(1) };
}

export function listAddresses(socket: NetlinkSocket): LinkAddress[] {
  return socket.dump("list addresses", message(RTM_GETADDR, NLM_F_DUMP, words(0, 0)), decodeAddress);
}

function encode(type: number, flags: number, { linkIndex, address, length }: LinkAddress): Buffer {
  const family = familyOf(address);
  const bytes = toBytes(address);
  return message(type, flags, words(socketFamily(family) | (length << 8), linkIndex), (writer) =>
    writer
      .bytes(IFA_LOCAL, bytes)
      .bytes(IFA_ADDRESS, bytes)
      .u32(IFA_FLAGS, IFA_F_NOPREFIXROUTE | (family === 6 ? IFA_F_NODAD : 0)),
  );
}

/** The address is usable at once, and brings no route with it. */
export function addAddress(socket: NetlinkSocket, address: LinkAddress): void {
  socket.request(`add address ${address.address}`, encode(RTM_NEWADDR, NLM_F_CREATE | NLM_F_REPLACE, address));
}

export function deleteAddress(socket: NetlinkSocket, address: LinkAddress): void {
  ignoring(["EADDRNOTAVAIL", "ENODEV"], () =>
    socket.request(`delete address ${address.address}`, encode(RTM_DELADDR, 0, address)),
  );
}
