import type { Attachment } from "../model/attachment.ts";
import { errorMessage } from "../model/errors.ts";
import type { Pod } from "../model/objects.ts";
import { CniError } from "./error.ts";
import type { AttachedPod, Pods } from "./pods.ts";
import { type Json, parseNetwork, parseValidAttachments } from "./request.ts";

/** Gives the attachment's Pod object as it is now, or `undefined` if it has none. Rejects if that cannot be known. */
export type PodLookup = (attachment: Attachment) => Promise<Pod | undefined>;

/**
 * CNI's GC. The runtime's list alone is not trusted: CRI-O with Multus sends an empty one for a network full of
 * running pods. An attachment goes only if its Pod object agrees that it is not in use.
 */
export async function collectGarbage(pods: Pods, lookUp: PodLookup, config: Json): Promise<void> {
  const network = parseNetwork(config);
  const valid = parseValidAttachments(config);
  if (!valid) return;
  const unlisted = [...pods.attached.values()].filter(
    ({ attachment }) => attachment.network === network && !valid.has(attachment.id),
  );
  const outcomes = await Promise.allSettled(
    unlisted.map(async (candidate) => {
      const { id } = candidate.attachment;
      if (isInUse(candidate, await lookUp(candidate.attachment), [...pods.attached.values()])) return;
      // An ADD of the same name may have come during the look-up.
      if (pods.attached.get(id) === candidate && !pods.isBusy(id)) await pods.remove(id);
    }),
  );
  const failures = outcomes.flatMap((outcome): unknown[] => (outcome.status === "rejected" ? [outcome.reason] : []));
  if (failures.length === 0) return;
  const kind = failures.every((failure) => failure instanceof CniError) ? "retryLater" : "internal";
  throw new CniError(kind, [...new Set(failures.map(errorMessage))].join("; "));
}

/**
 * A Pod's status lags its sandbox: just after an ADD it shows no address, or the last sandbox's. So a pod that has not
 * finished keeps an attachment until its status shows the address of a later one.
 */
function isInUse(candidate: AttachedPod, pod: Pod | undefined, all: readonly AttachedPod[]): boolean {
  if (!pod || pod.finished) return false;
  const isShown = ({ attachment }: AttachedPod): boolean =>
    attachment.addresses.some((address) => pod.addresses.includes(address));
  const isLaterSandbox = ({ attachment, link }: AttachedPod): boolean =>
    link.index > candidate.link.index && attachment.podUid === candidate.attachment.podUid;
  return isShown(candidate) || !all.some((other) => isLaterSandbox(other) && isShown(other));
}
