/** openshift-sdn's multitenant mode, expressed as policy so that every datapath and `trace` need no code for it. */
import { type Address, type Cidr, outermost, overlaps } from "../../model/address.ts";
import type { NetworkPolicy, PolicyPeer, Selector } from "../../model/objects.ts";
import { type ClusterNetwork, GLOBAL_NETID, type NetNamespace } from "../../model/sdn-objects.ts";
import { compareText } from "../../model/text.ts";
import { gatewayOf } from "../nodes.ts";

/** The space keeps these apart from anything that a user can name. */
export const NETID_LABEL = "tenant netid";
export const NODES_NAMESPACE = "the nodes";

export interface Tenancy {
  /** By namespace. One without an id talks only to the global tenant until it gets one. */
  readonly netids: ReadonlyMap<string, number>;
  /** Only pods have these addresses, so one that no known pod has belongs to no tenant. */
  readonly podRanges: readonly Cidr[];
  /** What nodes send from inside those ranges. They count as global. */
  readonly nodeAddresses: readonly Address[];
}

export function tenancyOf(
  network: ClusterNetwork | undefined,
  netNamespaces: Iterable<NetNamespace>,
  nodeSubnets: readonly Cidr[],
): Tenancy | undefined {
  if (network?.mode !== "multitenant") return undefined;
  const declared = outermost(network.ranges.map(({ cidr }) => cidr));
  const beyond = nodeSubnets.filter((subnet) => !declared.some((range) => overlaps(range, subnet)));
  return {
    netids: new Map([[NODES_NAMESPACE, GLOBAL_NETID], ...[...netNamespaces].map((it) => [it.name, it.netid] as const)]),
    podRanges: [...declared, ...beyond].sort(compareText),
    nodeAddresses: nodeSubnets.map(gatewayOf),
  };
}

export const tenantScope = (netid: number | undefined): string => `tenant ${netid ?? "none"}`;

export function tenantSelector(netid: number | undefined): Selector {
  if (netid === undefined) return [{ key: NETID_LABEL, operator: "DoesNotExist", values: [] }];
  return [{ key: NETID_LABEL, operator: "In", values: [String(netid)] }];
}

/**
 * Enforced in both directions: only the sender's node knows a Service's endpoint, and the receiver's need not trust the
 * sender's.
 */
export function tenantPolicy(netid: number | undefined, podRanges: readonly Cidr[]): NetworkPolicy {
  const tenants = netid === undefined ? [GLOBAL_NETID] : [netid, GLOBAL_NETID];
  const peers = [
    ...tenants.map((id): PolicyPeer => ({ kind: "pods", pods: [], namespaces: tenantSelector(id) })),
    ...(["0.0.0.0/0", "::/0"] as Cidr[]).map((cidr): PolicyPeer => ({ kind: "block", cidr, except: podRanges })),
  ];
  const rules = [{ peers, ports: [] }];
  return { namespace: tenantScope(netid), name: "isolation", pods: [], ingress: rules, egress: rules };
}
