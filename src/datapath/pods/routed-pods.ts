import { setNeighbour } from "../../kernel/neighbours.ts";
import type { NetlinkSocket } from "../../kernel/netlink/socket.ts";
import { familyOf } from "../../model/address.ts";
import { type PodDatapath, type PodPort, podMac } from "./pod-datapath.ts";

/** The `linux` datapath. The kernel routes straight to each pod's link, so there is little else to do. */
export class RoutedPods implements PodDatapath {
  constructor(private readonly socket: NetlinkSocket) {}

  /**
   * A new link can lose its first neighbour solicitation. The entry is not permanent: a later plugin may change the
   * MAC.
   */
  connect({ attachment, link }: PodPort): void {
    const hint = { table: "ip", linkIndex: link.index, mac: podMac(link.name), permanent: false } as const;
    for (const address of attachment.addresses) {
      if (familyOf(address) === 6) setNeighbour(this.socket, { ...hint, address });
    }
  }
}
