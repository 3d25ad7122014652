import { ensureBandwidth, queueName } from "../datapath/bandwidth.ts";
import type { PodDatapath, PodPort } from "../datapath/pod-datapath.ts";
import { PodSide } from "../datapath/pod-link.ts";
import { changeLink, findLink, type Link } from "../kernel/links.ts";
import type { NetlinkSocket } from "../kernel/netlink/socket.ts";
import type { Address } from "../model/address.ts";
import type { Attachment, AttachmentId } from "../model/attachment.ts";
import { errorMessage } from "../model/errors.ts";
import type { Bandwidth } from "../model/objects.ts";
import type { Allocator } from "./allocator.ts";
import { CniError } from "./error.ts";
import { encodeAlias } from "./identity.ts";
import type { LinkRemover } from "./link-remover.ts";
import type { Recorded, Records } from "./records.ts";
import type { AddRequest, Sandbox } from "./request.ts";
import type { Added } from "./result.ts";

export type AttachedPod = PodPort &
  Recorded & {
    /** The MTU that it keeps because its namespace is out of the agent's reach. */
    staleMtu?: number | undefined;
  };

export interface PodsContext {
  readonly socket: NetlinkSocket;
  readonly remover: LinkRemover;
  readonly records: Records;
  readonly allocator: Allocator;
  readonly datapath: PodDatapath;
  /** Tells the plan. */
  announce(id: AttachmentId, attachment: Attachment | undefined): void;
  /** Resolves once the kernel holds the plan, and gives the MTU for pods. */
  commit(): Promise<number>;
  /** Names the addresses that other Pod objects of this node still show. */
  claimedByOthers(request: AddRequest): (address: Address) => boolean;
  bandwidthOf(attachment: Attachment): Bandwidth | undefined;
}

/** The pods of this node, and the steps that add and remove one. */
export class Pods {
  readonly attached = new Map<AttachmentId, AttachedPod>();
  /** Calls for one attachment take turns, and repair leaves it alone meanwhile. */
  private readonly turns = new Map<AttachmentId, Promise<unknown>>();

  constructor(readonly context: PodsContext) {}

  isBusy(id: AttachmentId): boolean {
    return this.turns.has(id);
  }

  add(request: AddRequest): Promise<Added> {
    return this.inTurn(request.id, async () => {
      using pod = openPod(request);
      // The agent that took the first try died before it could answer.
      if (request.retry && findLink(this.context.socket, request.id)) await this.detach(request.id);
      if (pod.has(request.interfaceName) || findLink(this.context.socket, request.id)) {
        throw new CniError("alreadyExists", `container ${request.containerId} already has ${request.interfaceName}`);
      }
      if (this.attached.has(request.id)) this.forget(request.id);
      return await this.attach(request, pod);
    });
  }

  /** Finds the link by its name alone. It never enters a namespace, because a DEL's path may be anyone's by now. */
  remove(id: AttachmentId): Promise<void> {
    return this.inTurn(id, () => this.detach(id));
  }

  check(sandbox: Sandbox): Promise<readonly Address[]> {
    const { id, containerId } = sandbox;
    return this.inTurn(id, async () => {
      const [known, link] = [this.attached.get(id), findLink(this.context.socket, id)];
      if (!known || !link) throw new CniError("checkFailed", `container ${containerId} is not attached`);
      using pod = openPod(sandbox);
      const fault = link.up ? pod.findFault(link, known.attachment.addresses) : `${link.name} is down`;
      if (fault) throw new CniError("checkFailed", fault);
      return known.attachment.addresses;
    });
  }

  /** Takes in a pod that was found in the kernel. */
  adopt(pod: AttachedPod): void {
    this.attached.set(pod.attachment.id, pod);
    this.context.allocator.hold(pod.attachment.addresses);
    this.context.announce(pod.attachment.id, pod.attachment);
  }

  /** For a pod whose link is gone. */
  forget(id: AttachmentId): void {
    const pod = this.attached.get(id);
    this.context.records.remove(id);
    if (!pod) return;
    this.attached.delete(id);
    this.context.allocator.release(pod.attachment.addresses);
    this.context.announce(id, undefined);
  }

  private async attach(request: AddRequest, pod: PodSide): Promise<Added> {
    const { socket, allocator, datapath, records } = this.context;
    const { id, network, namespace, podName, podUid, hostPorts, interfaceName, netns } = request;
    const assigned = await allocator.allocate(this.context.claimedByOthers(request));
    const addresses = assigned.map(({ address }) => address);
    const attachment = { id, addresses, network, namespace, podName, podUid, hostPorts, bandwidth: request.bandwidth };
    let link: Link | undefined;
    try {
      this.context.announce(id, attachment);
      // Policy comes before the link, so the pod is never open, not even for a moment.
      const mtu = await this.context.commit();
      using _prepared = await datapath.prepare?.(attachment);
      if (Date.now() > request.deadline) throw new CniError("retryLater", "the runtime stopped waiting");
      link = pod.createLink(socket, { node: id, pod: interfaceName }, mtu, assigned);
      this.attached.set(id, { attachment, link, netns });
      const bandwidth = this.context.bandwidthOf(attachment);
      if (bandwidth) ensureBandwidth(socket, link, bandwidth, new Map());
      await datapath.connect({ attachment, link }, { namespace: pod.namespace, interfaceName });
      // The alias is the commit: the next agent deletes a link that has none.
      changeLink(socket, link, { alias: encodeAlias(attachment) });
      records.write(link, { attachment, netns });
      return { addresses: assigned, mtu };
    } catch (error) {
      await this.detach(id);
      if (!link) {
        allocator.release(addresses);
        this.context.announce(id, undefined);
      }
      throw error;
    }
  }

  private async detach(id: AttachmentId): Promise<void> {
    const { socket, remover, datapath } = this.context;
    const names = [id, queueName(id)].filter((name) => findLink(socket, name));
    if (names.length > 0) await remover.remove(names);
    const pod = this.attached.get(id);
    this.forget(id);
    if (pod) await datapath.disconnect?.(pod);
  }

  private inTurn<T>(id: AttachmentId, work: () => Promise<T>): Promise<T> {
    const result = (this.turns.get(id) ?? Promise.resolve()).then(work);
    const leave = (): void => {
      if (this.turns.get(id) === turn) this.turns.delete(id);
    };
    const turn: Promise<void> = result.then(leave, leave);
    this.turns.set(id, turn);
    return result;
  }
}

function openPod({ netns, netnsFd }: Sandbox): PodSide {
  try {
    return new PodSide(netnsFd === undefined ? netns : `/proc/self/fd/${netnsFd}`);
  } catch (error) {
    throw new CniError("namespace", `cannot use CNI_NETNS ${netns}: ${errorMessage(error)}`);
  }
}
