import type { Link, Mac } from "../kernel/links.ts";
import type { NetworkNamespace } from "../kernel/namespace.ts";
import type { Attachment } from "../model/attachment.ts";
import type { Problem } from "../model/causes/index.ts";
import type { DatapathName } from "../model/datapath.ts";
import type { LocalNode } from "../model/local-node.ts";

/** Every pod sends to this MAC, whichever device plays its gateway. */
export const GATEWAY_MAC: Mac = "0e:48:46:00:00:01";

/** The MAC that ADD gives a pod's interface. It follows from the link's name, so it needs no record. */
export function podMac(linkName: string): Mac {
  return `0a${linkName.slice(-10).replace(/../g, ":$&")}`;
}

export interface PodPort {
  readonly attachment: Attachment;
  /** The node's end of the pod's veth. */
  readonly link: Link;
}

/** What carries packets between pods' links and the node. Deleting a link must be enough to cut its pod off. */
export interface PodDatapath {
  readonly name: DatapathName;
  /** For `ovs`: whether br0 runs in the kernel ("system") or in userspace ("netdev"). */
  readonly variant?: string;
  /** The name or nft pattern of the interfaces on which the node receives pods' packets. */
  readonly podInterface: string;
  /** Does what can be done before the pod's link exists. Disposal undoes it, unless the pod has been connected. */
  prepare?(attachment: Attachment): Promise<Disposable>;
  /** Lets a new pod's traffic flow. Its policy is already committed. */
  connect(port: PodPort, pod: { namespace: NetworkNamespace; interfaceName: string }): void | Promise<void>;
  /** Called once the link is gone. */
  disconnect?(port: PodPort): void | Promise<void>;
  /** Reads what is there, makes these the only connected pods, and gives a line for each change. */
  reconcile(ports: readonly PodPort[], node: { local: LocalNode; mtu: number }): string[] | Promise<string[]>;
  /** While it is false at start-up, the node does not yet offer to add pods. */
  ready?(): boolean;
  /** Why this agent should not take the node over from another. It must write nothing. */
  obstacle?(): Problem | undefined;
  setActive?(active: boolean): void;
  problems?(): Problem[];
}
