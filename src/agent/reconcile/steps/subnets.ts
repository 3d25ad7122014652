import type { Allocator } from "../../../cni/allocator.ts";
import type { NodeView } from "../../node-view.ts";
import type { Step } from "../step.ts";

/** Gives the allocator the node's subnets. Only an active agent may hand out addresses. */
export function subnetsStep(nodes: NodeView, allocator: Allocator): Step {
  return {
    name: "subnets",
    role: "required",
    after: ["attachments", "render"],
    incremental: true,
    inputs: () => [nodes.state()?.local],
    run() {
      allocator.setSubnets(nodes.requireState().local.subnets);
      return {};
    },
  };
}
