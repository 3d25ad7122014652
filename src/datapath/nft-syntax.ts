import type { Selector } from "../kernel/nftables/selectors.ts";
import type { Address, Cidr, Family } from "../model/address.ts";

/** How rules and sets name what differs between the two IP families. */
export const SYNTAX = {
  4: {
    saddr: "ip saddr",
    daddr: "ip daddr",
    protocol: "ip protocol",
    field: "ipv4",
    loopback: "127.0.0.0/8" as Cidr,
    multicast: "224.0.0.0/4" as Cidr,
  },
  6: {
    saddr: "ip6 saddr",
    daddr: "ip6 daddr",
    protocol: "ip6 nexthdr",
    field: "ipv6",
    loopback: "::1" as Address,
    multicast: "ff00::/8" as Cidr,
  },
} as const;

/** The address, protocol and port that a packet is aimed at. */
export const destinationOf = (family: Family): Selector[] => [SYNTAX[family].daddr, "meta l4proto", "th dport"];

export const perFamily = <T>(make: (family: Family) => T): Record<Family, T> => ({ 4: make(4), 6: make(6) });
