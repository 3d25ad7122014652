import { type Address, type Cidr, familyOf, fromBytes, networkOf, prefixLength, toBytes } from "../model/address.ts";
import { isIpFamily, socketFamily } from "./netlink/family.ts";
import { Attributes, CREATE, DUMP, type Message, message, REPLACE, words } from "./netlink/message.ts";
import { ignoring, type NetlinkSocket } from "./netlink/socket.ts";

export const [NEW_ROUTE, DELETE_ROUTE, GET_ROUTE] = [24, 25, 26];

/** Marks a route as ours: `ip route show proto 72`. No routing daemon has registered this number. */
export const ROUTE_PROTOCOL = 72;

const ROUTE = { destination: 1, link: 4, gateway: 5, metric: 6 } as const;
const [MAIN_TABLE, UNICAST, UNREACHABLE] = [254, 1, 7];
const [SCOPE_UNIVERSE, SCOPE_LINK, SCOPE_ANY] = [0, 253, 255];
const ON_LINK = 4;

/** A route of the main table. One without a link is `unreachable`. */
export interface Route {
  readonly destination: Cidr;
  readonly linkIndex?: number | undefined;
  readonly gateway?: Address | undefined;
  /** The gateway is on the link, though no route says so. */
  readonly onLink?: boolean;
  readonly metric: number;
}

export type FoundRoute = Route & { readonly ours: boolean };

export function decodeRoute({ body }: Message): FoundRoute | undefined {
  if (!isIpFamily(body[0]) || body[4] !== MAIN_TABLE) return undefined;
  const attributes = new Attributes(body, 12);
  const network = attributes.bytes(ROUTE.destination) ?? new Uint8Array(body[0] === socketFamily(4) ? 4 : 16);
  const gateway = attributes.bytes(ROUTE.gateway);
  return {
    destination: `${fromBytes(network)}/${body[1]}` as Cidr,
    linkIndex: body[7] === UNICAST ? attributes.u32(ROUTE.link) : undefined,
    gateway: gateway && fromBytes(gateway),
    metric: attributes.u32(ROUTE.metric) ?? 0,
    ours: body[5] === ROUTE_PROTOCOL,
  };
}

/** Lists the routes that we made. */
export function listRoutes(socket: NetlinkSocket): Route[] {
  return socket.dump("list routes", message(GET_ROUTE, DUMP, words(0, 0, 0)), (reply) =>
    reply.body[5] === ROUTE_PROTOCOL ? decodeRoute(reply) : undefined,
  );
}

export function findDefaultRoute(socket: NetlinkSocket): Route | undefined {
  return socket
    .dump("list routes", message(GET_ROUTE, DUMP, words(0, 0, 0)), decodeRoute)
    .find(({ destination, gateway }) => prefixLength(destination) === 0 && gateway);
}

export function routeKey({ destination, linkIndex, gateway, metric }: Route): string {
  return `${destination}${gateway ? ` via ${gateway}` : ""} ${linkIndex ? `link ${linkIndex}` : "unreachable"} metric ${metric}`;
}

function encode(type: number, flags: number, route: Route): Buffer {
  const { destination, linkIndex, gateway, onLink, metric } = route;
  const scope = type === DELETE_ROUTE ? SCOPE_ANY : linkIndex && !gateway ? SCOPE_LINK : SCOPE_UNIVERSE;
  const header = Uint8Array.of(
    ...[socketFamily(familyOf(destination)), prefixLength(destination), 0, 0],
    ...[MAIN_TABLE, ROUTE_PROTOCOL, scope, linkIndex ? UNICAST : UNREACHABLE],
    ...words(onLink ? ON_LINK : 0),
  );
  return message(type, flags, header, (writer) => {
    writer.bytes(ROUTE.destination, toBytes(networkOf(destination))).u32(ROUTE.metric, metric);
    if (linkIndex) writer.u32(ROUTE.link, linkIndex);
    if (gateway) writer.bytes(ROUTE.gateway, toBytes(gateway));
  });
}

/**
 * An IPv4 route goes in front of another's route to the same network, and leaves that alone. IPv6 would merge the
 * two into a multipath route, so ours have a metric of their own, and replace what has it.
 */
export function addRoute(socket: NetlinkSocket, route: Route): void {
  const flags = familyOf(route.destination) === 6 ? CREATE | REPLACE : CREATE;
  ignoring(["EEXIST"], () => socket.request(`add route ${routeKey(route)}`, encode(NEW_ROUTE, flags, route)));
}

/** The metric that wins over a route added without one. */
export const preferredMetric = (destination: Cidr): number => (familyOf(destination) === 4 ? 0 : 128);

export function deleteRoute(socket: NetlinkSocket, route: Route): void {
  ignoring(["ESRCH", "ENODEV"], () =>
    socket.request(`delete route ${routeKey(route)}`, encode(DELETE_ROUTE, 0, route)),
  );
}
