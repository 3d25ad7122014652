import type { Pods } from "../../../cni/pods.ts";
import type { Dataplane } from "../../../datapath/dataplane.ts";
import { FLOOD_LINK, GATEWAY_PORT } from "../../../datapath/layout.ts";
import type { Backoff } from "../../../model/backoff.ts";
import type { NodeView } from "../../node-view.ts";
import type { OvsDatapath } from "../../ovs/datapath.ts";
import type { Step } from "../step.ts";

/**
 * A restarted ovs-vswitchd forwards nothing until our next retry restores its flows. So the wait grows very slowly, and
 * is still under 50 ms after half a minute.
 */
const BACKOFF: Backoff = { firstMs: 15, maxMs: 250, factor: 1.001 };

/** On `ovs`: keeps br0, its ports and its flows. An absent or hung Open vSwitch holds up no other step. */
export function switchStep(bridge: OvsDatapath, nodes: NodeView, pods: Pods, dataplane: Dataplane): Step {
  return {
    name: "switch",
    role: "required",
    after: ["objects"],
    incremental: true,
    detached: true,
    backoff: BACKOFF,
    inputs: () => [nodes.state()?.local, nodes.state()?.underlay, pods.generation, dataplane.indexOf(FLOOD_LINK)],
    isAffectedBy: (event) => event.kind === "link" && [GATEWAY_PORT, FLOOD_LINK].includes(event.link.name),
    run({ verify }) {
      const { local, underlay } = nodes.requireState();
      const attachments = [...pods.attached.values()].map(({ attachment }) => attachment);
      const flooding = dataplane.indexOf(FLOOD_LINK) !== undefined;
      return bridge.sync({ local, mtu: underlay?.mtu ?? 0, attachments, flooding }, verify);
    },
  };
}
