import { type Address, familyOf, fromBytes, toBytes } from "../model/address.ts";
import { formatMac, type Mac, macBytes } from "./links.ts";
import { socketFamily } from "./netlink/family.ts";
import { Attributes, CREATE, DUMP, type Message, message, REPLACE, words } from "./netlink/message.ts";
import { ignoring, type NetlinkSocket } from "./netlink/socket.ts";

export const [NEW_NEIGHBOUR, DELETE_NEIGHBOUR, GET_NEIGHBOUR] = [28, 29, 30];
const GET_NEIGHBOUR_TABLE = 66;
const [DESTINATION, LINK_ADDRESS] = [1, 2];
const [STALE, NO_ARP, PERMANENT] = [0x04, 0x40, 0x80];
const [AF_BRIDGE, SELF] = [7, 0x02];

export interface Neighbour {
  /** "ip": the address has that MAC. "tunnel": frames for that MAC go to the node with that address. */
  readonly table: "ip" | "tunnel";
  readonly linkIndex: number;
  readonly address: Address;
  readonly mac: Mac;
  /** Otherwise it is only a hint, which the kernel uses at once and then checks. */
  readonly permanent: boolean;
}

export const neighbourLink = ({ body }: Message): number => body.readUInt32LE(4);

function decode(reply: Message): Neighbour | undefined {
  const attributes = new Attributes(reply.body, 12);
  const [address, mac] = [attributes.bytes(DESTINATION), attributes.bytes(LINK_ADDRESS)];
  const state = reply.body.readUInt16LE(8);
  if (!address || !mac || state === NO_ARP) return undefined;
  return {
    table: reply.body[0] === AF_BRIDGE ? "tunnel" : "ip",
    linkIndex: neighbourLink(reply),
    address: fromBytes(address),
    mac: formatMac(mac),
    permanent: (state & PERMANENT) !== 0,
  };
}

export function listNeighbours(socket: NetlinkSocket, table: Neighbour["table"], linkIndex: number): Neighbour[] {
  const request = message(GET_NEIGHBOUR, DUMP, words(table === "tunnel" ? AF_BRIDGE : 0, 0, 0));
  return socket.dump("list neighbours", request, (reply) =>
    neighbourLink(reply) === linkIndex ? decode(reply) : undefined,
  );
}

function encode(type: number, flags: number, { table, linkIndex, address, mac, permanent }: Neighbour): Buffer {
  const state = permanent ? PERMANENT : STALE;
  const header =
    table === "tunnel"
      ? words(AF_BRIDGE, linkIndex, state | (SELF << 16))
      : words(socketFamily(familyOf(address)), linkIndex, state);
  return message(type, flags, header, (writer) =>
    writer.bytes(DESTINATION, toBytes(address)).bytes(LINK_ADDRESS, macBytes(mac)),
  );
}

/** A tunnel sends frames for any MAC that it has no entry for to every node listed under this one. */
export const FLOOD_MAC: Mac = "00:00:00:00:00:00";

export function setNeighbour(socket: NetlinkSocket, neighbour: Neighbour): void {
  const APPEND = 0x800;
  const flags = CREATE | (neighbour.mac === FLOOD_MAC ? APPEND : REPLACE);
  socket.request(`set neighbour ${neighbour.address}`, encode(NEW_NEIGHBOUR, flags, neighbour));
}

export function deleteNeighbour(socket: NetlinkSocket, neighbour: Neighbour): void {
  ignoring(["ENOENT", "ENODEV"], () =>
    socket.request(`delete neighbour ${neighbour.address}`, encode(DELETE_NEIGHBOUR, 0, neighbour)),
  );
}

export interface NeighbourTableUse {
  readonly name: string;
  readonly family: number;
  /** In every namespace, and with those that `countExempt` counts. */
  readonly entries: number;
  readonly limit: number;
}

/** The entries of this namespace that do not count towards a table's limit: permanent ones, and a routing daemon's. */
export function countExempt(socket: NetlinkSocket, { family }: NeighbourTableUse): number {
  const EXTERNALLY_LEARNED = 0x10;
  return socket.dump("list neighbours", message(GET_NEIGHBOUR, DUMP, words(family, 0, 0)), ({ body }) =>
    body.readUInt16LE(8) & PERMANENT || body.readUInt8(10) & EXTERNALLY_LEARNED ? true : undefined,
  ).length;
}

/** Read through netlink, which unlike /proc shows these machine-wide tables from any namespace. */
export function neighbourTableUse(socket: NetlinkSocket): NeighbourTableUse[] {
  const [NAME, HARD_LIMIT, CONFIG, ENTRIES_OFFSET] = [1, 4, 5, 4];
  return socket.dump("list neighbour tables", message(GET_NEIGHBOUR_TABLE, DUMP, words(0)), ({ body }) => {
    const attributes = new Attributes(body, 4);
    const [config, limit] = [attributes.bytes(CONFIG), attributes.u32(HARD_LIMIT)];
    if (!config || !limit) return undefined;
    const entries = config.readUInt32LE(ENTRIES_OFFSET);
    return { name: attributes.text(NAME) ?? "", family: body.readUInt8(0), entries, limit };
  });
}
