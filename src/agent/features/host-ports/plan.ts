import { type Address, familyOf, type Port, type Protocol } from "../../../model/address.ts";
import { type Attachment, isPodOf } from "../../../model/attachment.ts";
import type { Problem } from "../../../model/causes/index.ts";
import type { HostPort, Pod } from "../../../model/objects.ts";
import { compareText } from "../../../model/text.ts";
import type { Backend } from "../../../plan/services/frontend.ts";

export interface PortMapping {
  /** Absent: every address that the node has in the backend's family, except loopback. */
  readonly hostAddress: Address | undefined;
  readonly protocol: Protocol;
  readonly hostPort: Port;
  readonly backend: Backend;
}

export interface HostPortPlan {
  readonly mappings: PortMapping[];
  readonly problems: Problem[];
}

const isWildcard = (address: Address): boolean => address === "0.0.0.0" || address === "::";
const isLoopback = (address: Address): boolean => address.startsWith("127.") || address === "::1";

/** `pods` need hold only those that ask for host ports. Of two that want one port, the older has it. */
export function planHostPorts(attachments: readonly Attachment[], pods: readonly Pod[]): HostPortPlan {
  const claimants = attachments
    .map((attachment) => {
      const pod = pods.find((candidate) => isPodOf(attachment, candidate));
      const name = `${attachment.namespace}/${attachment.podName || attachment.id}`;
      return { attachment, name, created: pod?.created ?? 0, ports: attachment.hostPorts ?? pod?.hostPorts ?? [] };
    })
    .filter(({ ports }) => ports.length > 0)
    .sort((left, right) => left.created - right.created || compareText(left.attachment.id, right.attachment.id));

  const plan: HostPortPlan = { mappings: [], problems: [] };
  const holders = new Map<string, string>();
  for (const { attachment, name, ports } of claimants) {
    for (const port of ports) {
      const what = `Host port ${port.hostPort}/${port.protocol} of pod ${name}`;
      if (port.hostAddress && isLoopback(port.hostAddress)) {
        plan.problems.push({ cause: "loopback-host-port", detail: `${what} is not served at ${port.hostAddress}` });
        continue;
      }
      for (const mapping of mappingsOf(port, attachment.addresses)) {
        const key = [familyOf(mapping.backend.address), mapping.hostAddress, port.protocol, port.hostPort].join(" ");
        const holder = holders.get(key);
        if (holder === undefined) {
          holders.set(key, name);
          plan.mappings.push(mapping);
        } else if (holder !== name) {
          const family = familyOf(mapping.backend.address);
          const detail = `${what} belongs to pod ${holder} in IPv${family}`;
          plan.problems.push({ cause: "address-conflict", scope: "node", detail });
        }
      }
    }
  }
  return plan;
}

function mappingsOf(port: HostPort, podAddresses: readonly Address[]): PortMapping[] {
  const { hostAddress, protocol, hostPort, containerPort } = port;
  return podAddresses
    .filter((address) => !hostAddress || familyOf(address) === familyOf(hostAddress))
    .map((address) => ({
      hostAddress: hostAddress && !isWildcard(hostAddress) ? hostAddress : undefined,
      protocol,
      hostPort,
      backend: { address, port: containerPort },
    }));
}
