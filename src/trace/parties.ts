import type { Address } from "../model/address.ts";
import { UsageError } from "../model/errors.ts";
import { type Node, objectKey, type Service } from "../model/objects.ts";
import type { Reference } from "./arguments.ts";
import { addressesOfNode, type TracedPod, type World } from "./world.ts";

/** One end of a connection. A pod on the host's network is its node, as far as packets can tell. */
export interface Party {
  readonly kind: "pod" | "node" | "outside";
  readonly label: string;
  readonly addresses: readonly Address[];
  readonly nodeName: string | undefined;
  readonly pod?: TracedPod;
}

export const labelOfService = (service: Service): string => `Service ${objectKey(service)}`;

export function partyAt(world: World, address: Address): Party {
  const node = world.nodeAt(address);
  const pod = world.podAt(address) ?? (node ? undefined : world.pods.find((it) => it.addresses.includes(address)));
  const party = pod ? podParty(world, pod) : node && nodeParty(node);
  return { kind: "outside", label: address, nodeName: undefined, ...party, addresses: [address] };
}

/** A bare name that both a Service and a pod have means `preferred`. */
export function find(world: World, reference: Reference, preferred: "Service" | "Pod"): Party | Service {
  if ("address" in reference) return partyAt(world, reference.address);
  const { kind, namespace, name } = reference;
  const named = (object: { namespace: string; name: string }): boolean =>
    object.namespace === namespace && object.name === name;
  const node = kind === "Node" ? world.nodeNamed(name) : undefined;
  const service = (kind ?? "Service") === "Service" ? world.services.find(named) : undefined;
  const pod = world.pods.find((it) => named(it) && (kind ?? it.kind) === it.kind);
  if (node) return nodeParty(node);
  if (service && (preferred === "Service" || !pod)) return service;
  if (pod) return podParty(world, pod);
  throw new UsageError(notFound(world, kind, namespace, name));
}

function nodeParty(node: Node): Party {
  return { kind: "node", label: `Node ${node.name}`, addresses: addressesOfNode(node), nodeName: node.name };
}

function podParty(world: World, pod: TracedPod): Party {
  const [address] = pod.addresses;
  return {
    kind: pod.hostNetwork ? "node" : "pod",
    label: `${pod.kind} ${objectKey(pod)}${pod.hostNetwork ? " (host network)" : ""}`,
    addresses: pod.addresses,
    nodeName: pod.nodeName ?? (address && world.nodeRouting(address)?.name),
    pod,
  };
}

function notFound(world: World, kind: string | undefined, namespace: string, name: string): string {
  if (kind === "Node") return `There is no Node ${name}.`;
  const similar = [...world.pods, ...world.services.map((service) => ({ ...service, kind: "Service" }))]
    .filter((object) => object.name === name || (object.namespace === namespace && object.name.startsWith(name)))
    .slice(0, 3)
    .map((object) => `${object.kind.toLowerCase()}/${objectKey(object)}`);
  const hint = similar.length > 0 ? ` Did you mean ${similar.join(" or ")}?` : "";
  return `There is no ${kind ?? "pod, workload or Service"} ${name} in namespace ${namespace}.${hint}`;
}
