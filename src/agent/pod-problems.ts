import type { Pods } from "../cni/pods.ts";
import { contains } from "../model/address.ts";
import type { Problem } from "../model/causes/index.ts";
import type { LocalNode } from "../model/local-node.ts";

/** What is wrong with running pods that no repair can put right. Each kind names its first pod. */
export function podProblems({ attached, context }: Pods, local: LocalNode | undefined): Problem[] {
  const attachments = [...attached.values()].map(({ attachment }) => attachment);
  const stray = attachments
    .flatMap(({ addresses }) => addresses)
    .find((address) => local?.subnets.every((subnet) => !contains(subnet, address)));
  // Open vSwitch in userspace reads a pod's packets before the kernel shapes them.
  const unshaped =
    context.datapath.variant === "netdev" && attachments.find((each) => context.bandwidthOf(each)?.egress);
  const problems: Problem[] = [];
  if (stray) problems.push({ cause: "subnet-mismatch", detail: `Pod address ${stray} is outside the node's subnet` });
  if (unshaped) {
    const detail = `The egress bandwidth of pod ${unshaped.namespace}/${unshaped.podName} is not limited`;
    problems.push({ cause: "bandwidth-unlimited", detail });
  }
  const stale = [...attached.values()].find(({ staleMtu }) => staleMtu !== undefined);
  if (stale) {
    const detail = `Pod ${stale.attachment.namespace}/${stale.attachment.podName} keeps its MTU of ${stale.staleMtu}`;
    problems.push({ cause: "pod-mtu-stale", detail });
  }
  return problems;
}
