import type { Source } from "../../../cluster/source.ts";
import { findUnhonoured, SDN_RESOURCES } from "../../../cluster/unhonoured.ts";
import type { Problem } from "../../../model/causes/index.ts";
import type { Feature } from "../feature.ts";

/**
 * Reports the parts of openshift-sdn's objects that Holdfast ignores. In a cluster, the controller does this instead.
 */
export function unhonouredFeature(source: Source): Feature {
  let problems: Problem[] | undefined;
  for (const resource of SDN_RESOURCES) {
    source.watch(resource, () => {
      problems = undefined;
    });
  }
  const find = (): Problem[] =>
    findUnhonoured((resource) => source.watch(resource).values()).map(({ message }) => ({
      cause: "not-honoured",
      detail: message,
    }));
  return {
    problems() {
      problems ??= find();
      return problems;
    },
  };
}
