import { resourcePath } from "../../cluster/api-client.ts";
import { NODES } from "../../cluster/resources/nodes.ts";
import { CLUSTER_NETWORKS, HOST_SUBNETS } from "../../cluster/resources/sdn.ts";
import { type Address, type Cidr, contains, networkOf, overlaps, parseCidr } from "../../model/address.ts";
import { errorMessage } from "../../model/errors.ts";
import type { Node } from "../../model/objects.ts";
import { CLUSTER_NETWORK_NAME, type ClusterRange, SDN_ANNOTATIONS } from "../../model/sdn-objects.ts";
import type { Job, JobContext } from "../job.ts";
import { Warnings } from "../warnings.ts";
import { freeSubnet, type SubnetStep, subnetSteps } from "./subnet-plan.ts";

interface RawHostSubnet {
  readonly metadata: { readonly name: string; readonly resourceVersion: string };
  readonly subnet?: string;
}

const RELEASED_KEPT = 1000;

/** Gives a HostSubnet to each node that has no pod CIDR. */
export const subnetJob: Job = (context) => {
  const { source, wake } = context;
  const networks = source.watch(CLUSTER_NETWORKS, wake);
  const nodes = source.watch(NODES, wake);
  const hostSubnets = source.watch(HOST_SUBNETS, wake);
  const writer = new SubnetWriter(context);
  const warnings = new Warnings(context);

  return async () => {
    const ranges = networks.get(CLUSTER_NETWORK_NAME)?.ranges;
    const steps = subnetSteps(nodes, hostSubnets);
    if (!ranges || steps.length === 0) return;
    await writer.load(ranges, [...nodes.values()]);
    for (const step of steps) {
      const name = "hostSubnet" in step ? step.hostSubnet.name : step.node.name;
      await writer.take(step, name).catch((error) => {
        warnings.raise({ resource: NODES, name, uid: name, reason: "SubnetNotAssigned", message: errorMessage(error) });
      });
    }
  };
};

class SubnetWriter {
  private readonly context: JobContext;
  /** By node. A deleted node's machine may still be running, so its subnet is reused last. */
  private readonly released = new Map<string, Cidr>();
  private stored = new Map<string, RawHostSubnet>();
  private ranges: readonly ClusterRange[] = [];
  private taken: Cidr[] = [];

  constructor(context: JobContext) {
    this.context = context;
  }

  /**
   * A watch can lag, and leaves out objects that are invalid. So the subnets in use are listed from the server,
   * unparsed.
   */
  async load(ranges: readonly ClusterRange[], nodes: readonly Node[]): Promise<void> {
    const { items } = await this.context.client.get<{ items: RawHostSubnet[] }>(resourcePath(HOST_SUBNETS));
    this.stored = new Map(items.map((item) => [item.metadata.name, item]));
    this.ranges = ranges;
    this.taken = [
      ...items.flatMap(({ subnet = "" }) => parseCidr(subnet) ?? []),
      ...nodes.flatMap((node) => node.podCidrs),
    ];
  }

  async take(step: SubnetStep, name: string): Promise<void> {
    const { client, leadership, log } = this.context;
    const stored = this.stored.get(name);
    const path = resourcePath(HOST_SUBNETS, name);
    if (!stored) {
      if (step.kind !== "create") return;
      const { apiVersion, kind } = HOST_SUBNETS;
      const { metadata, hostIP } = tiedTo(step.node, step.hostAddress);
      const object = { apiVersion, kind, metadata: { ...metadata, name }, host: name, hostIP };
      return this.allocate(name, (subnet) => client.create(resourcePath(HOST_SUBNETS), { ...object, subnet }));
    }

    const { resourceVersion } = stored.metadata;
    if (step.kind === "assign" && !stored.subnet) {
      const metadata = { resourceVersion, annotations: { [SDN_ANNOTATIONS.assignSubnet]: null } };
      await this.allocate(name, (subnet) => client.patch(path, { metadata, subnet }));
    } else if (step.kind === "update") {
      await leadership.confirm();
      await client.patch(path, tiedTo(step.node, step.hostAddress));
    } else if (step.kind === "delete" && !(await client.find(resourcePath(NODES, name)))) {
      await leadership.confirm();
      await client.delete(path, { body: { preconditions: { resourceVersion } } });
      if (step.hostSubnet.subnet) this.released.set(name, step.hostSubnet.subnet);
      for (const oldest of [...this.released.keys()].slice(0, -RELEASED_KEPT)) this.released.delete(oldest);
      log.info(`Freed the subnet of node ${name}, which is gone`);
    }
  }

  private async allocate(owner: string, write: (subnet: Cidr) => Promise<unknown>): Promise<void> {
    const { leadership, log } = this.context;
    const claims = leadership.claims();
    const claimed = (own: boolean): Cidr[] =>
      claims.flatMap((claim) => ((claim.owner === owner) === own ? (parseCidr(claim.value) ?? []) : []));
    const taken = [...this.taken, ...claimed(false)];
    const usable = (subnet: Cidr | undefined): boolean =>
      subnet !== undefined &&
      this.ranges.some(({ cidr }) => contains(cidr, networkOf(subnet))) &&
      !taken.some((other) => overlaps(other, subnet));
    const subnet =
      [...claimed(true), this.released.get(owner)].find(usable) ??
      freeSubnet(this.ranges, [...taken, ...this.released.values()]) ??
      freeSubnet(this.ranges, taken);
    if (!subnet) throw new Error(`No subnet is left for ${owner}. Add a range to the ClusterNetwork's clusterNetworks`);
    this.taken.push(subnet);
    await leadership.writeClaimed({ owner, value: subnet }, () => write(subnet));
    this.released.delete(owner);
    log.info(`Gave ${subnet} to ${owner}`);
  }
}

function tiedTo(node: Node, hostIP: Address): { metadata: object; hostIP: Address } {
  return { metadata: { annotations: { [SDN_ANNOTATIONS.nodeUid]: node.uid } }, hostIP };
}
