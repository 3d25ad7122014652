import type { FeatureSet } from "../../features/feature-set.ts";
import type { NodeView } from "../../node-view.ts";
import type { Step } from "../step.ts";

/** Has the features declare what the kernel should hold. A standby agent does this too, to take over quickly. */
export function renderStep(nodes: NodeView, features: FeatureSet): Step {
  return {
    name: "render",
    role: "planning",
    inputs() {
      const node = nodes.state();
      return node && [node];
    },
    run() {
      features.render(nodes.requireState());
      return {};
    },
  };
}
