import { addAddress, listAddresses } from "../../kernel/addresses.ts";
import { changeLink, createLink, findLink, type Link, requireLink, withoutLinkLocal } from "../../kernel/links.ts";
import { NetworkNamespace } from "../../kernel/namespace.ts";
import { setNeighbour } from "../../kernel/neighbours.ts";
import { NETLINK_ROUTE, NetlinkSocket } from "../../kernel/netlink/socket.ts";
import { addRoute, listRoutes } from "../../kernel/routes.ts";
import { type Address, bitsOf, type Cidr, cidrOf, familyOf } from "../../model/address.ts";
import { GATEWAY_MAC } from "../layout.ts";
import { podMac } from "./pod-datapath.ts";

export interface PodAddress {
  readonly address: Address;
  readonly gateway: Address;
}

export const everywhere = (address: Address): Cidr => cidrOf(address, 0);

/** A pod's network namespace, and a socket inside it. */
export class PodSide implements Disposable {
  readonly namespace: NetworkNamespace;
  private readonly socket: NetlinkSocket;

  constructor(pathOrFd: string | number) {
    this.namespace = typeof pathOrFd === "number" ? NetworkNamespace.borrow(pathOrFd) : NetworkNamespace.open(pathOrFd);
    try {
      if (this.namespace.isOwn()) throw new Error("it is the node's own network namespace");
      this.socket = this.namespace.within(() => new NetlinkSocket(NETLINK_ROUTE));
    } catch (error) {
      this.namespace[Symbol.dispose]();
      throw error;
    }
  }

  has(interfaceName: string): boolean {
    return findLink(this.socket, interfaceName) !== undefined;
  }

  /**
   * Makes the veth, and gives the node's end. The pod has lone addresses and no neighbour but its gateway, so all
   * that it sends passes through the datapath.
   */
  createLink(
    node: NetlinkSocket,
    names: { node: string; pod: string },
    mtu: number,
    addresses: readonly PodAddress[],
  ): Link {
    const peer = { name: names.pod, mtu, mac: podMac(names.node), namespaceFd: this.namespace.fd };
    const link = createLink(node, { kind: "veth", name: names.node, mtu, mac: GATEWAY_MAC, up: true, peer });
    withoutLinkLocal(node, link);
    const inner = requireLink(this.socket, names.pod);
    const linkIndex = inner.index;
    if (addresses.every(({ address }) => familyOf(address) === 4)) withoutLinkLocal(this.socket, inner);
    changeLink(this.socket, inner, { up: true });
    for (const { address, gateway } of addresses) {
      // A second interface of one pod must not take over the routes of the first.
      const metric = names.pod === "eth0" ? (familyOf(address) === 4 ? 0 : 1024) : 1024 + linkIndex;
      addAddress(this.socket, { linkIndex, address, length: bitsOf(familyOf(address)) });
      setNeighbour(this.socket, { table: "ip", linkIndex, address: gateway, mac: GATEWAY_MAC, permanent: true });
      addRoute(this.socket, { destination: cidrOf(gateway), linkIndex, metric });
      addRoute(this.socket, { destination: everywhere(address), gateway, linkIndex, metric });
    }
    return link;
  }

  /** The other end of `link`, if it is in this namespace: a stored path may lead somewhere else by now. */
  peerOf(link: Link): Link | undefined {
    const peer = link.peerIndex === undefined ? undefined : findLink(this.socket, link.peerIndex);
    return peer?.kind === "veth" && peer.peerIndex === link.index ? peer : undefined;
  }

  setMtu(peer: Link, mtu: number): void {
    changeLink(this.socket, peer, { mtu });
  }

  /** Says what is wrong with the pod's end. Later plugins may change its MAC, its MTU and its default route. */
  findFault(link: Link, addresses: readonly Address[]): string | undefined {
    const peer = this.peerOf(link);
    if (!peer) return `the other end of ${link.name} is not in that namespace`;
    if (!peer.up) return `${peer.name} is down`;
    const held = listAddresses(this.socket).filter(({ linkIndex }) => linkIndex === peer.index);
    const lost = addresses.find((address) => !held.some((candidate) => candidate.address === address));
    if (lost) return `${peer.name} has lost its address ${lost}`;
    return listRoutes(this.socket).some((route) => route.linkIndex === peer.index)
      ? undefined
      : `${peer.name} has lost its routes`;
  }

  [Symbol.dispose](): void {
    this.socket[Symbol.dispose]();
    this.namespace[Symbol.dispose]();
  }
}
