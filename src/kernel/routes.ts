import { type Address, type Cidr, familyOf, fromBytes, networkOf, prefixLength, toBytes } from "../model/address.ts";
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

export const RTM_NEWROUTE = 24;
export const RTM_DELROUTE = 25;
const RTM_GETROUTE = 26;

/** Marks routes and routing rules as ours: `ip route show proto 72`. No routing daemon has registered this number. */
export const ROUTE_PROTOCOL = 72;
export const RT_TABLE_MAIN = 254;

/** Where the fields of struct rtmsg are. */
export const RTMSG = { family: 0, dstLen: 1, table: 4, protocol: 5, type: 7, attributes: 12 } as const;
const RTA_DST = 1;
const RTA_OIF = 4;
const RTA_GATEWAY = 5;
const RTA_PRIORITY = 6;
const RTA_TABLE = 15;
const RT_TABLE_UNSPEC = 0;
const RT_SCOPE_UNIVERSE = 0;
const RT_SCOPE_LINK = 253;
const RT_SCOPE_NOWHERE = 255;
const RTNH_F_ONLINK = 4;
/** The RTN_* values, under the names that `ip route` prints. */
const ROUTE_TYPES = { unicast: 1, blackhole: 6, unreachable: 7, prohibit: 8, throw: 9 } as const;

export type RouteType = keyof typeof ROUTE_TYPES;

export interface Route {
  readonly destination: Cidr;
  /** Default: unicast. */
  readonly type?: RouteType | undefined;
  readonly linkIndex?: number | undefined;
  readonly gateway?: Address | undefined;
  /** The gateway is on the link, though no route says so. */
  readonly onLink?: boolean | undefined;
  readonly metric: number;
  /** Default: the main table. */
  readonly table?: number | undefined;
}

export type FoundRoute = Route & { readonly ours: boolean };

const TYPE_NAMES = new Map<number | undefined, RouteType>(
  Object.entries(ROUTE_TYPES).map(([name, number]) => [number, name as RouteType]),
);

export function decodeRoute({ body }: Message): FoundRoute | undefined {
  const type = TYPE_NAMES.get(body[RTMSG.type]);
  if (!isIpFamily(body[RTMSG.family]) || !type) return undefined;
  const attributes = new Attributes(body, RTMSG.attributes);
  const network = attributes.bytes(RTA_DST) ?? new Uint8Array(body[RTMSG.family] === socketFamily(4) ? 4 : 16);
  const gateway = attributes.bytes(RTA_GATEWAY);
  return {
    destination: `${fromBytes(network)}/${body[RTMSG.dstLen]}` as Cidr,
    type,
    // The kernel shows the other types of IPv6 route on lo.
    linkIndex: type === "unicast" ? attributes.u32(RTA_OIF) : undefined,
    gateway: gateway && fromBytes(gateway),
    metric: attributes.u32(RTA_PRIORITY) ?? 0,
    table: attributes.u32(RTA_TABLE) ?? body[RTMSG.table],
    ours: body[RTMSG.protocol] === ROUTE_PROTOCOL,
  };
}

const dumpRequest = (): Buffer => message(RTM_GETROUTE, NLM_F_DUMP, words(0, 0, 0));

/** Lists the routes that we made, in every table. */
export function listRoutes(socket: NetlinkSocket): Route[] {
  return socket.dump("list routes", dumpRequest(), (reply) =>
    reply.body[RTMSG.protocol] === ROUTE_PROTOCOL ? decodeRoute(reply) : undefined,
  );
}

export function findDefaultRoute(socket: NetlinkSocket): Route | undefined {
  return socket
    .dump("list routes", dumpRequest(), decodeRoute)
    .find(({ destination, gateway, table }) => table === RT_TABLE_MAIN && prefixLength(destination) === 0 && gateway);
}

function encode(command: number, flags: number, route: Route): Buffer {
  const { destination, type = "unicast", linkIndex, gateway, onLink, metric, table = RT_TABLE_MAIN } = route;
  const scope = linkIndex && !gateway ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE;
  const header = Uint8Array.of(
    ...[socketFamily(familyOf(destination)), prefixLength(destination), 0, 0],
    ...[RT_TABLE_UNSPEC, ROUTE_PROTOCOL, command === RTM_DELROUTE ? RT_SCOPE_NOWHERE : scope, ROUTE_TYPES[type]],
    ...words(onLink ? RTNH_F_ONLINK : 0),
  );
  return message(command, flags, header, (writer) => {
    writer
      .bytes(RTA_DST, toBytes(networkOf(destination)))
      .u32(RTA_PRIORITY, metric)
      .u32(RTA_TABLE, table);
    if (linkIndex) writer.u32(RTA_OIF, linkIndex);
    if (gateway) writer.bytes(RTA_GATEWAY, toBytes(gateway));
  });
}

const nameOf = ({ destination, gateway }: Route): string => `${destination}${gateway ? ` via ${gateway}` : ""}`;

/**
 * An IPv4 route goes in front of another program's route to the same network, and leaves that alone. IPv6 would merge
 * the two into a multipath route, so our IPv6 routes have a metric of their own and replace whatever has it.
 */
export function addRoute(socket: NetlinkSocket, route: Route): void {
  const flags = familyOf(route.destination) === 6 ? NLM_F_CREATE | NLM_F_REPLACE : NLM_F_CREATE;
  ignoring(["EEXIST"], () => socket.request(`add route ${nameOf(route)}`, encode(RTM_NEWROUTE, flags, route)));
}

/** The metric that wins over a route added without one. */
export const preferredMetric = (destination: Cidr): number => (familyOf(destination) === 4 ? 0 : 128);

export function deleteRoute(socket: NetlinkSocket, route: Route): void {
  ignoring(["ESRCH", "ENODEV"], () => socket.request(`delete route ${nameOf(route)}`, encode(RTM_DELROUTE, 0, route)));
}
