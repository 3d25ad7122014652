import type { PodLinkRepair } from "../../../cni/pod-repair.ts";
import type { NodeView } from "../../node-view.ts";
import { repairOf, type Step } from "../step.ts";

/** Keeps the node's end of each pod's veth as ADD left it, and both ends at the node's MTU. */
export function podLinksStep(nodes: NodeView, repair: PodLinkRepair): Step {
  const mtu = (): number => nodes.state()?.underlay?.mtu ?? 0;
  return {
    name: "pod-links",
    role: "optional",
    after: ["underlay", "ruleset"],
    inputs: () => [mtu()],
    isAffectedBy: (event) => event.kind === "link" && !event.deleted && repair.isDamaged(event.link, mtu()),
    run({ planned }) {
      const { changes, problems } = repair.run(mtu());
      return { problems, repairs: planned ? [] : repairOf("pod-link-damaged", changes) };
    },
  };
}
