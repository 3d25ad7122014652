import { createHash } from "node:crypto";
import { parseAddress } from "../model/address.ts";
import { type Attachment, type AttachmentId, LINK_PREFIX } from "../model/attachment.ts";

const ALIAS_FORMAT = "holdfast/1";
const ALIAS_BYTES = 255;

const digest = (text: string, length: number): string =>
  createHash("sha256").update(text).digest("hex").slice(0, length);

export function attachmentId(containerId: string, interfaceName: string): AttachmentId {
  return `${LINK_PREFIX}${digest(`${containerId}/${interfaceName}`, 12)}` as AttachmentId;
}

export const networkTag = (name: string): string => digest(name, 8);

/** `holdfast/1 ADDRESSES NETWORK UID NAMESPACE/NAME`. The name is left out if it does not fit. */
export function encodeAlias({ addresses, network, podUid, namespace, podName }: Attachment): string {
  const alias = `${ALIAS_FORMAT} ${addresses.join(",")} ${network} ${podUid || "-"} ${namespace}/`;
  return alias.length + podName.length <= ALIAS_BYTES ? alias + podName : alias;
}

/** A later release may add words at the end. */
export function decodeAlias(id: AttachmentId, alias: string): Attachment | undefined {
  const [format, list = "", network = "", uid = "", pod = ""] = alias.split(" ");
  const [namespace, podName] = pod.split("/");
  const addresses = list.split(",").flatMap((text) => parseAddress(text) ?? []);
  if (format !== ALIAS_FORMAT || addresses.length === 0 || !namespace || podName === undefined) return undefined;
  return { id, addresses, network, podUid: uid === "-" ? "" : uid, namespace, podName };
}
