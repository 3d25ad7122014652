import { type Address, familyOf } from "../../../model/address.ts";
import { type Flow, isTranslated, reaches } from "../../../plan/services/stale-flows.ts";
import type { PortMapping } from "./plan.ts";

export interface HostPortFlowFacts {
  readonly mappings: readonly PortMapping[];
  readonly withdrawn: readonly PortMapping[];
  readonly nodeAddresses: ReadonlySet<string>;
  /** In this node's subnet, and no pod's. Covers pods that went while no agent ran. */
  isVacant(address: Address): boolean;
}

export function isStaleHostPortFlow(flow: Flow, facts: HostPortFlowFacts): boolean {
  const { mappings, withdrawn, nodeAddresses } = facts;
  const { address, protocol, port } = flow.aimedAt;
  if (protocol !== "udp") return false;
  const covers = (mapping: PortMapping): boolean =>
    mapping.protocol === protocol &&
    mapping.hostPort === port &&
    familyOf(mapping.backend.address) === familyOf(address) &&
    (mapping.hostAddress ? mapping.hostAddress === address : nodeAddresses.has(address));
  const current = mappings.filter(covers);
  if (current.some(({ backend }) => reaches(flow, backend))) return false;
  // A flow translated to somewhere else may be a Service's, which takes precedence.
  if (current.length > 0 && (!isTranslated(flow) || facts.isVacant(flow.sentTo.address))) return true;
  return withdrawn.some((mapping) => covers(mapping) && reaches(flow, mapping.backend));
}
