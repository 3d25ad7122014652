import { GATEWAY_MAC } from "../datapath/layout.ts";
import { PodSide } from "../datapath/pods/pod-link.ts";
import { changeLink, findLink, type Link, listLinks } from "../kernel/links.ts";
import type { NetlinkSocket } from "../kernel/netlink/socket.ts";
import type { Problem } from "../model/causes/index.ts";
import { errorMessage } from "../model/errors.ts";
import { encodeAlias } from "./identity.ts";
import type { AttachedPod, Pods } from "./pods.ts";

/** Puts right the node's end of each pod's veth. */
export class PodLinkRepair {
  constructor(
    private readonly pods: Pods,
    private readonly socket: NetlinkSocket,
    /** A link that was down has lost its routes. */
    private readonly raised: (linkName: string) => void,
  ) {}

  /** For a link as a notification shows it. */
  isDamaged(link: Link, mtu: number): boolean {
    const pod = this.pods.settled(link.name);
    if (!pod) return false;
    // The notifications of the pod's own ADD, which may be read late, have no alias yet.
    const renamed = link.alias !== undefined && link.alias !== encodeAlias(pod.attachment);
    return !link.up || renamed || link.mac !== GATEWAY_MAC || link.mtu !== mtu;
  }

  /** Gives a line for each change. One pod's failure stops no other. */
  run(mtu: number): { changes: string[]; problems: Problem[] } {
    const changes: string[] = [];
    const problems: Problem[] = [];
    for (const link of listLinks(this.socket)) {
      const pod = this.pods.settled(link.name);
      try {
        if (pod) changes.push(...this.repair(pod, link, mtu));
      } catch (error) {
        const detail = `${link.name}: ${errorMessage(error)}`;
        if (findLink(this.socket, link.name)) problems.push({ cause: "reconcile-failed", detail });
      }
    }
    return { changes, problems };
  }

  private repair(pod: AttachedPod, link: Link, mtu: number): string[] {
    const changes: string[] = [];
    const alias = encodeAlias(pod.attachment);
    if (!link.up || link.mac !== GATEWAY_MAC || link.alias !== alias) {
      changeLink(this.socket, link, { up: true, mac: GATEWAY_MAC, alias });
      if (!link.up) this.raised(link.name);
      changes.push(`set ${link.name} up, with its MAC and alias`);
    }
    const resized = link.mtu !== mtu && this.changeMtu(pod, link, mtu);
    if (resized) changes.push(`set the MTU of ${link.name} to ${mtu}`);
    pod.staleMtu = link.mtu === mtu || resized ? undefined : link.mtu;
    return changes;
  }

  /** Both ends or neither, because a veth silently drops what is too large for its other end. */
  private changeMtu({ netns }: AttachedPod, link: Link, mtu: number): boolean {
    let side: PodSide;
    try {
      side = new PodSide(netns ?? "");
    } catch {
      return false;
    }
    using pod = side;
    const peer = pod.peerOf(link);
    if (!peer) return false;
    pod.setMtu(peer, mtu);
    changeLink(this.socket, link, { mtu });
    return true;
  }
}
