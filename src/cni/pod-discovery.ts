import { DELETION_GROUP, type Link, listLinks } from "../kernel/links.ts";
import type { NetlinkSocket } from "../kernel/netlink/socket.ts";
import { type AttachmentId, isAttachmentId } from "../model/attachment.ts";
import type { Problem } from "../model/causes/index.ts";
import { decodeAlias, encodeAlias } from "./identity.ts";
import type { Pods } from "./pods.ts";
import type { Recorded, Records } from "./records.ts";

/** Finds this node's pods from their links, which outlive the agent. */
export class PodDiscovery {
  constructor(
    private readonly pods: Pods,
    private readonly records: Records,
    private readonly socket: NetlinkSocket,
  ) {}

  /** Adopts unknown links, and removes the pods whose link is gone or whose ADD or DEL was cut short. */
  async run(): Promise<Problem[]> {
    const { pods } = this;
    const links = new Map(listLinks(this.socket).map((link) => [link.name, link]));
    const problems: Problem[] = [];
    const dead = new Set<AttachmentId>();
    for (const [id, pod] of pods.attached) {
      if (!pods.isBusy(id) && links.get(id)?.index !== pod.link.index) dead.add(id);
    }
    for (const [id, link] of links) {
      if (link.kind !== "veth" || !isAttachmentId(id) || pods.isBusy(id) || pods.attached.has(id)) continue;
      const found = this.identify(id, link);
      if (found) pods.adopt({ link, ...found });
      const unfinishedAdd = !found && !link.alias;
      if (unfinishedAdd || link.group === DELETION_GROUP) dead.add(id);
      else if (!found) {
        const detail = `Link ${id} has another program's alias and no record, so its pod is cut off until it is created again`;
        problems.push({ cause: "pod-link-damaged", detail });
      }
    }
    this.records.keepOnly((id) => pods.attached.has(id) || pods.isBusy(id));
    await Promise.all([...dead].map((id) => pods.remove(id)));
    return problems;
  }

  /** A record is written after the alias, so it can stand in for an alias that another program overwrote. */
  private identify(id: AttachmentId, link: Link): Recorded | undefined {
    const aliased = decodeAlias(id, link.alias ?? "");
    const recorded = this.records.read(id, link);
    const agrees = !aliased || (recorded && encodeAlias(recorded.attachment) === link.alias);
    return agrees ? recorded : { attachment: aliased };
  }
}
