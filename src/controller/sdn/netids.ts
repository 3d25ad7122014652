import type { Namespace } from "../../model/objects.ts";
import { GLOBAL_NETID, type NetNamespace, type SdnMode } from "../../model/sdn-objects.ts";

/** 1 to 9 are reserved. */
const FIRST_NETID = 10;
const LAST_NETID = 16_777_215;

/** One above the highest in use. Gaps are filled only once that would pass the last id. */
export function freshNetid(taken: readonly number[]): number {
  const next = taken.reduce((highest, netid) => Math.max(highest, netid + 1), FIRST_NETID);
  if (next <= LAST_NETID) return next;
  const used = new Set(taken);
  let lowest = FIRST_NETID;
  while (used.has(lowest)) lowest++;
  return lowest;
}

/**
 * Whether a NetNamespace was made for an earlier namespace of the same name, whose tenant the new one must not inherit.
 * One that was restored from a backup has another UID too, but was created after its namespace.
 */
export function isLeftOver({ namespaceUid, created }: NetNamespace, namespace: Namespace): boolean {
  return namespaceUid !== undefined && namespaceUid !== namespace.uid && created < namespace.created;
}

export type ChangeOutcome = { readonly netid: number | "fresh" } | { readonly refusal: string };

/** What a `change-network` annotation comes to, given every namespace's netid. */
export function decideChange(
  name: string,
  change: string,
  netids: ReadonlyMap<string, number>,
  mode: SdnMode,
): ChangeOutcome {
  if (mode !== "multitenant") return { refusal: `the ClusterNetwork is in ${mode} mode, which has no tenants` };
  if (change === "global") return { netid: GLOBAL_NETID };
  if (change === "isolate") {
    if (name === "default") return { refusal: "the default namespace cannot be isolated" };
    const own = netids.get(name) ?? GLOBAL_NETID;
    const shared = own === GLOBAL_NETID || [...netids].some(([other, netid]) => other !== name && netid === own);
    return { netid: shared ? "fresh" : own };
  }
  const target = /^join:(.+)$/.exec(change)?.[1];
  if (target === undefined) return { refusal: "it must be join:<namespace>, isolate or global" };
  const netid = netids.get(target);
  return netid === undefined ? { refusal: `there is no NetNamespace ${target}` } : { netid };
}
