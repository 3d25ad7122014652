import { type ApiClient, resourcePath } from "../cluster/api-client.ts";
import { openUserClient } from "../cluster/open.ts";
import { CLUSTER_NETWORKS, NET_NAMESPACES } from "../cluster/resources/sdn.ts";
import { waitFor } from "../host/wait.ts";
import { UsageError } from "../model/errors.ts";
import { CLUSTER_NETWORK_NAME, GLOBAL_NETID, type NetNamespace, SDN_ANNOTATIONS } from "../model/sdn-objects.ts";
import { decideChange } from "./sdn/netids.ts";

export interface TenantOptions {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly json?: boolean;
}

const CONTROLLER_TIMEOUT_MS = 60_000;

/** Asks the controller for a change, as `oc adm pod-network` did, and waits until it is made. */
export function changeTenants(names: readonly string[], change: string, options: TenantOptions): Promise<void> {
  return withClient(options, async (client) => {
    const network = await client.find(resourcePath(CLUSTER_NETWORKS, CLUSTER_NETWORK_NAME));
    if (!network)
      throw new UsageError(`There is no ClusterNetwork named ${CLUSTER_NETWORK_NAME}, so there are no tenants.`);
    const { mode } = CLUSTER_NETWORKS.parse(network);
    const netids = new Map((await listAll(client)).map(({ name, netid }) => [name, netid]));
    // All are checked first, so that a typing error changes none.
    for (const name of names) {
      const outcome = decideChange(name, change, netids, mode);
      if ("refusal" in outcome) throw new UsageError(`Cannot change ${name}: ${outcome.refusal}.`);
      if (!netids.has(name)) throw new UsageError(`Cannot change ${name}: there is no such NetNamespace.`);
    }
    for (const name of names) {
      const path = resourcePath(NET_NAMESPACES, name);
      await client.patch(path, { metadata: { annotations: { [SDN_ANNOTATIONS.changeNetwork]: change } } });
      const settled = async (): Promise<NetNamespace | undefined> => {
        const tenant = NET_NAMESPACES.parse(await client.get(path));
        return tenant.change === undefined ? tenant : undefined;
      };
      const what = `\`holdfast controller\` to change ${name}. The request stands until one runs`;
      const { netid } = await waitFor(what, settled, { timeoutMs: CONTROLLER_TIMEOUT_MS, intervalMs: 200 });
      console.log(`${name} has netid ${netid}${netid === GLOBAL_NETID ? " (global)" : ""}.`);
    }
  });
}

export function listTenants(options: TenantOptions): Promise<void> {
  return withClient(options, async (client) => {
    const groups = new Map<number, NetNamespace[]>();
    for (const each of await listAll(client)) groups.set(each.netid, [...(groups.get(each.netid) ?? []), each]);
    const tenants = [...groups]
      .sort(([left], [right]) => left - right)
      .map(([netid, members]) => ({
        netid,
        multicast: members.every(({ multicast }) => multicast),
        namespaces: members.map(({ name }) => name),
      }));
    const row = (netid: string, multicast: string, names: string): string =>
      `${netid.padEnd(12)}${multicast.padEnd(11)}${names}`;
    const rows = tenants.map(({ netid, multicast, namespaces }) =>
      row(netid === GLOBAL_NETID ? "0 (global)" : String(netid), multicast ? "on" : "off", namespaces.join(", ")),
    );
    const table = [row("NETID", "MULTICAST", "NAMESPACES"), ...rows].join("\n");
    console.log(options.json ? JSON.stringify({ schemaVersion: 1, tenants }, undefined, 2) : table);
  });
}

async function listAll(client: ApiClient): Promise<NetNamespace[]> {
  const list = await client.find<{ items: unknown[] }>(resourcePath(NET_NAMESPACES));
  if (!list) throw new UsageError("This cluster has no NetNamespace kind. Add it with `holdfast install --with sdn`.");
  return list.items.map((item) => NET_NAMESPACES.parse(item));
}

async function withClient(
  { kubeconfig, context }: TenantOptions,
  work: (client: ApiClient) => Promise<void>,
): Promise<void> {
  const client = await openUserClient(kubeconfig, context);
  await work(client).finally(() => client.close());
}
