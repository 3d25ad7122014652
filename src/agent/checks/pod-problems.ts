import type { Pods } from "../../cni/pods.ts";
import { contains } from "../../model/address.ts";
import type { Problem } from "../../model/causes/index.ts";
import type { LocalNode } from "../../model/local-node.ts";

/** What is wrong with running pods that no repair can put right. Each kind names its first pod. */
export function podProblems({ attached }: Pods, local: LocalNode | undefined): Problem[] {
  const attachments = [...attached.values()].map(({ attachment }) => attachment);
  const stray = attachments
    .flatMap(({ addresses }) => addresses)
    .find((address) => local?.subnets.every((subnet) => !contains(subnet, address)));
  const problems: Problem[] = [];
  if (stray) problems.push({ cause: "subnet-mismatch", detail: `Pod address ${stray} is outside the node's subnet` });
  const stale = [...attached.values()].find(({ staleMtu }) => staleMtu !== undefined);
  if (stale) {
    const detail = `Pod ${stale.attachment.namespace}/${stale.attachment.podName} keeps its MTU of ${stale.staleMtu}`;
    problems.push({ cause: "pod-mtu-stale", detail });
  }
  return problems;
}
