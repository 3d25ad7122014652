import { type Address, bitsOf, familyOf, toNumber } from "../model/address.ts";
import type { CompiledPolicy, Direction } from "../plan/policy/compiled.ts";
import { type Connection, evaluate, type InRange, inRange } from "../plan/policy/evaluate.ts";
import { nameOf, nearestMiss } from "./nearest-miss.ts";
import type { Party } from "./parties.ts";
import type { Step } from "./report.ts";
import { isPlaceholder, type World } from "./world.ts";

/** An address that is not known yet is certain to lie only in a range that holds its whole family. */
const certainly: InRange = (range, address) => {
  if (!isPlaceholder(address)) return inRange(range, address);
  const span = toNumber(range.last) - toNumber(range.first) + 1n;
  return familyOf(range.first) === familyOf(address) && span === 1n << BigInt(bitsOf(familyOf(address)));
};
const possibly: InRange = (range, address) =>
  isPlaceholder(address) ? familyOf(range.first) === familyOf(address) : inRange(range, address);

/** The verdict of one direction's policies on `subject`, which is a pod. */
export function policyStep(
  world: World,
  direction: Direction,
  connection: Connection,
  subject: Party,
  notes: Set<string>,
): Step {
  const evaluation = evaluate(world.policy, direction, connection, certainly);
  const { allowed, allowedBy } = evaluation;
  const step = { step: direction, passes: allowed };
  const peer = direction === "ingress" ? connection.source : connection.destination;
  if (world.tenancy) return { ...step, text: describeTenants(world, subject, peer) };
  if (evaluation.isolatedBy.length === 0)
    return { ...step, text: `no policy isolates ${subject.label} for ${direction}` };
  const isolatedBy = evaluation.isolatedBy.map(nameOf);
  if (allowedBy) {
    const rule = { policy: nameOf(allowedBy.policy), rule: allowedBy.index };
    return { ...step, text: `allowed by ${rule.policy}, ${direction}[${rule.rule}]`, isolatedBy, allowedBy: rule };
  }
  const doubt = evaluate(world.policy, direction, connection, possibly).allowedBy;
  if (doubt)
    notes.add(`An ipBlock of ${nameOf(doubt.policy)} may allow this, depending on the address that the pod gets.`);
  const miss = nearestMiss(world.policy, direction, connection, evaluation.outcomes);
  const hasRules = (policy: CompiledPolicy): boolean => (policy[direction] ?? []).length > 0;
  const reason = evaluation.isolatedBy.some(hasRules) ? "no rule matches" : `there is no ${direction} rule`;
  const text = `${subject.label} is isolated by ${isolatedBy.join(", ")}, and ${reason}`;
  return { ...step, text, isolatedBy, ...(miss && { nearestMiss: miss }) };
}

function describeTenants(world: World, subject: Party, peer: Address): string {
  const tenantOf = (namespace: string): string => {
    const netid = world.tenancy?.netids.get(namespace);
    return netid === undefined ? "has no netid yet" : `has netid ${netid}${netid === 0 ? " (global)" : ""}`;
  };
  const other = world.podAt(peer)?.namespace;
  const own = subject.pod?.namespace ?? "";
  const rest = other === undefined ? "the peer is not a pod" : `namespace ${other} ${tenantOf(other)}`;
  return `multitenant mode: namespace ${own} ${tenantOf(own)}, and ${other === own ? "the peer is in it" : rest}`;
}
