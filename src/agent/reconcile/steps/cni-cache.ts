import { removeLostResults } from "../../../cni/result-cache.ts";
import { repairOf, type Step } from "../step.ts";

/** Clears what a power cut did to the runtime's CNI cache. That takes a reboot, so once at the start is enough. */
export function cniCacheStep(directory: string): Step {
  return {
    name: "cni-cache",
    role: "optional",
    run({ planned }) {
      const removed = planned ? removeLostResults(directory) : [];
      return {
        repairs: repairOf(
          "cni-cache-damaged",
          removed.map((path) => `removed ${path}`),
        ),
      };
    },
  };
}
