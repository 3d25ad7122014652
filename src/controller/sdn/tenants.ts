import { resourcePath } from "../../cluster/api-client.ts";
import { NAMESPACES } from "../../cluster/resources/namespaces.ts";
import { CLUSTER_NETWORKS, NET_NAMESPACES } from "../../cluster/resources/sdn.ts";
import { errorMessage } from "../../model/errors.ts";
import type { Namespace } from "../../model/objects.ts";
import { CLUSTER_NETWORK_NAME, GLOBAL_NETID, SDN_ANNOTATIONS, type SdnMode } from "../../model/sdn-objects.ts";
import type { Job, JobContext } from "../job.ts";
import { Warnings } from "../warnings.ts";
import { decideChange, freshNetid, isLeftOver } from "./netids.ts";

interface RawNetNamespace {
  readonly metadata: {
    readonly name: string;
    readonly uid: string;
    readonly resourceVersion: string;
    readonly annotations?: Readonly<Record<string, string>>;
  };
  readonly netid: number;
}

/** Keeps one NetNamespace for each namespace, and carries out requests to join, isolate and make global. */
export const tenantJob: Job = (context) => {
  const { client, source, log, wake } = context;
  const networks = source.watch(CLUSTER_NETWORKS, wake);
  const namespaces = source.watch(NAMESPACES, wake);
  const tenants = source.watch(NET_NAMESPACES, wake);
  const warnings = new Warnings(context);
  const isOrphan = (name: string): boolean => {
    const [tenant, namespace] = [tenants.get(name), namespaces.get(name)];
    return !namespace || (tenant !== undefined && isLeftOver(tenant, namespace));
  };

  return async () => {
    const mode = networks.get(CLUSTER_NETWORK_NAME)?.mode;
    const missing = mode === "subnet" ? [] : [...namespaces.values()].filter(({ name }) => !tenants.has(name));
    const unsettled = [...tenants.values()].filter((tenant) => tenant.change !== undefined || isOrphan(tenant.name));
    if (!mode || missing.length + unsettled.length === 0) return;

    // The watch may not show the last id given out, so the server is asked.
    const { items } = await client.get<{ items: RawNetNamespace[] }>(resourcePath(NET_NAMESPACES));
    const writer = new TenantWriter(context, items, mode, warnings);
    const failed = (error: unknown): void => log.warn(`Cannot write a NetNamespace: ${errorMessage(error)}`);
    for (const namespace of missing) await writer.create(namespace).catch(failed);
    for (const item of items) {
      await (isOrphan(item.metadata.name) ? writer.deleteOrphan(item) : writer.change(item)).catch(failed);
    }
  };
};

class TenantWriter {
  private readonly context: JobContext;
  private readonly netids: Map<string, number>;
  private readonly mode: SdnMode;
  private readonly warnings: Warnings;

  constructor(context: JobContext, stored: readonly RawNetNamespace[], mode: SdnMode, warnings: Warnings) {
    this.context = context;
    this.netids = new Map(stored.map(({ metadata, netid }) => [metadata.name, netid]));
    this.mode = mode;
    this.warnings = warnings;
  }

  async create({ name, uid }: Namespace): Promise<void> {
    if (this.netids.has(name)) return;
    const { apiVersion, kind } = NET_NAMESPACES;
    const metadata = { name, annotations: { [SDN_ANNOTATIONS.namespaceUid]: uid } };
    const object = { apiVersion, kind, metadata, netname: name };
    await this.give(name, name === "default" ? GLOBAL_NETID : "fresh", (netid) =>
      this.context.client.create(resourcePath(NET_NAMESPACES), { ...object, netid }),
    );
  }

  /** The new id and the end of the request go in one write. */
  async change({ metadata: { name, uid, resourceVersion, annotations }, netid: own }: RawNetNamespace): Promise<void> {
    const change = annotations?.[SDN_ANNOTATIONS.changeNetwork];
    if (change === undefined) return;
    const outcome = decideChange(name, change, this.netids, this.mode);
    if ("refusal" in outcome) {
      const message = `The request "${change}" for ${name} is refused: ${outcome.refusal}`;
      this.warnings.raise({ resource: NET_NAMESPACES, name, uid, reason: "ChangeRefused", message });
    }
    const metadata = { resourceVersion, annotations: { [SDN_ANNOTATIONS.changeNetwork]: null } };
    await this.give(name, "netid" in outcome ? outcome.netid : own, (netid) =>
      this.context.client.patch(resourcePath(NET_NAMESPACES, name), { metadata, netid }),
    );
  }

  async deleteOrphan(stored: RawNetNamespace): Promise<void> {
    const { name, resourceVersion } = stored.metadata;
    const { client, leadership } = this.context;
    const namespace = await client.find(resourcePath(NAMESPACES, name));
    if (namespace && !isLeftOver(NET_NAMESPACES.parse(stored), NAMESPACES.parse(namespace))) return;
    await leadership.confirm();
    await client.delete(resourcePath(NET_NAMESPACES, name), { body: { preconditions: { resourceVersion } } });
  }

  private async give(
    owner: string,
    wanted: number | "fresh",
    write: (netid: number) => Promise<unknown>,
  ): Promise<void> {
    const { leadership, log } = this.context;
    const claimed = leadership
      .claims()
      .map(({ value }) => Number(value))
      .filter(Number.isInteger);
    const netid = wanted === "fresh" ? freshNetid([...this.netids.values(), ...claimed]) : wanted;
    await leadership.writeClaimed({ owner, value: String(netid) }, () => write(netid));
    this.netids.set(owner, netid);
    log.info(`Namespace ${owner} has netid ${netid}`);
  }
}
