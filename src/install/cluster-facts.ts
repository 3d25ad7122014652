/** What `check` and `preflight` both read from a cluster. */
import type { ApiClient } from "../cluster/api-client.ts";
import { Field } from "../cluster/resources/field.ts";
import { NODES } from "../cluster/resources/index.ts";
import type { Node } from "../model/objects.ts";

export interface NodeFacts extends Node {
  readonly ready: boolean;
  /** Its kubelet is well, and waits only for a pod network. */
  readonly awaitsNetwork: boolean;
  readonly runtimeVersion: string;
  readonly kernelVersion: string;
  readonly kubeletVersion: string;
  readonly kubeletPort: number;
}

/** Debian marks the version of a program whose source it has repacked, as in `1.7.24~ds1`. */
export const hasDebianContainerd = ({ runtimeVersion }: NodeFacts): boolean =>
  /^containerd:.*[~+]ds\d/.test(runtimeVersion);

export async function listLinuxNodes(client: ApiClient, labelSelector?: string): Promise<NodeFacts[]> {
  const list = new Field(await client.get("/api/v1/nodes", { query: { labelSelector } }));
  const nodes = list.get("items").list((item): NodeFacts => {
    const status = item.get("status");
    const conditions = status
      .get("conditions")
      .list((entry) => `${entry.get("type").value}=${entry.get("status").value} ${entry.get("message").value}`);
    return {
      ...NODES.parse(item.value),
      ready: conditions.some((condition) => condition.startsWith("Ready=True")),
      awaitsNetwork: conditions.some((condition) => /^Ready=False.*NetworkPluginNotReady/.test(condition)),
      runtimeVersion: String(status.get("nodeInfo").get("containerRuntimeVersion").value ?? ""),
      kernelVersion: String(status.get("nodeInfo").get("kernelVersion").value ?? ""),
      kubeletVersion: String(status.get("nodeInfo").get("kubeletVersion").value ?? ""),
      kubeletPort: Number(status.get("daemonEndpoints").get("kubeletEndpoint").get("Port").value) || 10250,
    };
  });
  return nodes.filter(({ labels }) => (labels["kubernetes.io/os"] ?? "linux") === "linux");
}
