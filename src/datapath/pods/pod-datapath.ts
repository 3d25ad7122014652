import type { Link, Mac } from "../../kernel/links.ts";
import type { NetworkNamespace } from "../../kernel/namespace.ts";
import type { Attachment } from "../../model/attachment.ts";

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
  /** Does what can be done before the pod's link exists. Disposal undoes it, unless the pod has been connected. */
  prepare?(attachment: Attachment): Promise<Disposable>;
  /** Lets a new pod's traffic flow. Its policy and its routes are already in the kernel. */
  connect(port: PodPort, pod: { namespace: NetworkNamespace; interfaceName: string }): void | Promise<void>;
  /** Called once a pod's link is gone. */
  disconnect?(): void | Promise<void>;
}
