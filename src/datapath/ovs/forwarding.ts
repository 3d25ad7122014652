import type { Attachment } from "../../model/attachment.ts";
import type { LocalNode } from "../../model/local-node.ts";
import type { MulticastDomain } from "../../plan/multicast.ts";
import { gatewayOf } from "../../plan/nodes.ts";
import { GATEWAY_PORT } from "../layout.ts";
import type { FlowTable } from "./openflow/flow-table.ts";
import { gatewayFlows, multicastFlows, type PortNumbers, podFlows } from "./pipeline.ts";

/** Keeps the pipeline's flows up to date, rendering only the parts whose inputs have changed. */
export class Forwarding {
  private gateway = "";
  private readonly pods = new Map<string, string>();
  private multicast: { domains: readonly MulticastDomain[]; ports: string } | undefined;

  constructor(private readonly flows: FlowTable) {}

  render(
    local: LocalNode,
    pods: ReadonlyMap<string, Attachment>,
    domains: readonly MulticastDomain[],
    ports: PortNumbers,
  ): void {
    const nodeAddresses = [...local.subnets.map(gatewayOf), ...local.addresses];
    const gateway = `${ports.get(GATEWAY_PORT)} ${nodeAddresses}`;
    if (this.gateway !== gateway) this.flows.replace("gateway", gatewayFlows(nodeAddresses, ports.get(GATEWAY_PORT)));
    this.gateway = gateway;

    const inputsOf = (pod: Attachment | undefined): string => (pod ? `${ports.get(pod.id)} ${pod.addresses}` : "");
    // Removals first, since another pod may have been given the same address.
    for (const [id, inputs] of this.pods) {
      if (inputs === inputsOf(pods.get(id))) continue;
      this.flows.replace(id, []);
      this.pods.delete(id);
    }
    for (const [id, pod] of pods) {
      if (this.pods.has(id)) continue;
      this.flows.replace(id, podFlows(pod, ports.get(id)));
      this.pods.set(id, inputsOf(pod));
    }

    const multicast = { domains, ports: domains.length > 0 ? `${[...ports]}` : "" };
    if (this.multicast?.domains === domains && this.multicast.ports === multicast.ports) return;
    this.flows.replace("multicast", domains.length > 0 ? multicastFlows(domains, ports) : []);
    this.multicast = multicast;
  }
}
