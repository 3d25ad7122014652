import { ensureBandwidth, QUEUE_PREFIX, queueName } from "../datapath/bandwidth.ts";
import { GATEWAY_MAC } from "../datapath/pod-datapath.ts";
import { PodSide } from "../datapath/pod-link.ts";
import { changeLink, DELETION_GROUP, findLink, type Link, listLinks } from "../kernel/links.ts";
import { listRateLimits } from "../kernel/shaping.ts";
import { type AttachmentId, LINK_PREFIX } from "../model/attachment.ts";
import type { Problem } from "../model/causes/index.ts";
import { errorMessage } from "../model/errors.ts";
import { decodeAlias, encodeAlias, isAttachmentId } from "./identity.ts";
import type { AttachedPod, Pods } from "./pods.ts";

/** Makes the list of pods match the links in the kernel. It needs no plan, so it runs before the first sync too. */
export async function discoverPods(pods: Pods): Promise<Problem[]> {
  const { socket, records } = pods.context;
  const links = new Map(listLinks(socket).map((link) => [link.name, link]));
  const problems: Problem[] = [];
  const doomed = new Set<AttachmentId>();
  for (const [id, pod] of pods.attached) {
    if (!pods.isBusy(id) && links.get(id)?.index !== pod.link.index) doomed.add(id);
  }
  for (const link of links.values()) {
    const id = link.kind === "ifb" ? link.name.replace(QUEUE_PREFIX, LINK_PREFIX) : link.name;
    if (!isAttachmentId(id) || pods.isBusy(id) || pods.attached.has(id)) continue;
    if (link.kind === "ifb" && !links.has(id)) doomed.add(id);
    if (link.kind !== "veth") continue;
    const [aliased, recorded] = [decodeAlias(id, link.alias ?? ""), records.read(id, link)];
    // A record is written after the alias, so it can stand in for one that was overwritten.
    const agrees = !aliased || (recorded && encodeAlias(recorded.attachment) === link.alias);
    const found = agrees ? recorded : { attachment: aliased };
    if (found) pods.adopt({ link, ...found });
    // An unfinished ADD, or an unfinished DEL.
    if ((!found && !link.alias) || link.group === DELETION_GROUP) doomed.add(id);
    else if (!found) {
      const detail = `Link ${id} has a stranger's alias and no record, so its pod is cut off until it is created again`;
      problems.push({ cause: "pod-link-damaged", detail });
    }
  }
  records.keepOnly((id) => pods.attached.has(id) || pods.isBusy(id));
  await Promise.all([...doomed].map((id) => pods.remove(id)));
  return problems;
}

/** Puts right the node's end of each pod's link, and its limits. One pod's failure stops no other. */
export async function repairPodLinks(pods: Pods, mtu: number): Promise<{ changes: string[]; problems: Problem[] }> {
  const { socket, bandwidthOf, remover } = pods.context;
  const links = new Map(listLinks(socket).map((link) => [link.name, link]));
  const limits = listRateLimits(socket);
  const changes: string[] = [];
  const problems: Problem[] = [];
  const spareQueues: string[] = [];
  for (const [id, pod] of pods.attached) {
    const [link, queue] = [links.get(id), links.get(queueName(id))];
    if (!link || pods.isBusy(id)) continue;
    try {
      const alias = encodeAlias(pod.attachment);
      if (!link.up || link.mac !== GATEWAY_MAC || link.alias !== alias) {
        changeLink(socket, link, { up: true, mac: GATEWAY_MAC, alias });
        changes.push(`set ${id} up, with its MAC and alias`);
      }
      const changed = link.mtu !== mtu && changeMtu(pods, pod, link, mtu);
      if (changed) changes.push(`set the MTU of ${id} to ${mtu}`);
      pod.staleMtu = link.mtu === mtu || changed ? undefined : link.mtu;
      const bandwidth = bandwidthOf(pod.attachment);
      if (bandwidth || queue || limits.has(link.index))
        changes.push(...ensureBandwidth(socket, link, bandwidth, limits));
      if (queue && bandwidth?.egress === undefined) spareQueues.push(queue.name);
    } catch (error) {
      if (findLink(socket, id)) problems.push({ cause: "reconcile-failed", detail: `${id}: ${errorMessage(error)}` });
    }
  }
  if (spareQueues.length > 0) await remover.remove(spareQueues);
  return { changes, problems };
}

/** Both ends or neither, because a veth silently drops what is too large for its other end. */
function changeMtu(pods: Pods, { netns }: AttachedPod, link: Link, mtu: number): boolean {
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
  changeLink(pods.context.socket, link, { mtu });
  return true;
}
