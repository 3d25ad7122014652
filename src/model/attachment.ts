import type { Address } from "./address.ts";
import type { Bandwidth, HostPort, Pod } from "./objects.ts";

/** The name of a pod's host-side link: a hash of the container id and the interface name. */
export type AttachmentId = string & { readonly brand: "AttachmentId" };

/** The name of a pod link is this and twelve hexadecimal digits. */
export const LINK_PREFIX = "hfv";
const LINK_NAME = new RegExp(`^${LINK_PREFIX}[0-9a-f]{12}$`);

export const isAttachmentId = (linkName: string): linkName is AttachmentId => LINK_NAME.test(linkName);

/** One interface of one pod on this node. For local addresses it takes precedence over Pod objects. */
export interface Attachment {
  readonly id: AttachmentId;
  readonly addresses: readonly Address[];
  /** Empty when the runtime gave none. When both sides have one, a Pod with another UID is another pod. */
  readonly podUid: string;
  /** "default" for a container outside Kubernetes. */
  readonly namespace: string;
  /** Empty when the runtime gave none, or when a very long name was lost with the record: then go by UID. */
  readonly podName: string;
  /** A short hash of the CNI network's name, so that one network's GC leaves the others alone. */
  readonly network: string;
  /** From the runtime. When absent, the Pod object's own apply. */
  readonly hostPorts?: readonly HostPort[] | undefined;
  readonly bandwidth?: Bandwidth | undefined;
}

/** Whether this is the attachment's Pod object. */
export function isPodOf(attachment: Attachment, pod: Pod): boolean {
  if (pod.uid && attachment.podUid) return pod.uid === attachment.podUid;
  return pod.namespace === attachment.namespace && pod.name === attachment.podName;
}
