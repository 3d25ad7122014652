import type { PodDiscovery } from "../../../cni/pod-discovery.ts";
import type { Pods } from "../../../cni/pods.ts";
import type { Step } from "../step.ts";

/** Makes the list of pods match the links in the kernel. It needs no plan, so it runs before the first sync too. */
export function attachmentsStep(discovery: PodDiscovery, pods: Pods): Step {
  return {
    name: "attachments",
    role: "required",
    isAffectedBy: (event) => event.kind === "link" && event.deleted && pods.settled(event.link.name) !== undefined,
    run: async () => ({ problems: await discovery.run() }),
  };
}
