/** The packets that a node's firewall must let through, for the pod network to work. */
import type { Sample } from "../../kernel/nftables/firewall.ts";
import type { LinkName } from "../../kernel/nftables/firewall-rule.ts";
import { type Address, familyOf } from "../../model/address.ts";

export type DescribedSample = Sample & { readonly what: string };

export interface Hop {
  readonly link: LinkName;
  readonly address: Address;
}

/** A link that does not exist, for rules that match by name. */
export const imaginaryLink = (name: string): LinkName => ({ name, index: 0x7fffffff });

export function forwardedSamples(pod: Hop, far: Hop): DescribedSample[] {
  const ORDINARY_PORT = 23456;
  const between = (from: Hop, to: Hop): DescribedSample => ({
    what: `forwarded IPv${familyOf(pod.address)} pod traffic`,
    hook: "forward",
    udpPort: ORDINARY_PORT,
    tracked: true,
    inputLink: from.link,
    outputLink: to.link,
    source: from.address,
    destination: to.address,
  });
  return [between(pod, far), between(far, pod)];
}

export function tunnelSample(peer: Address, uplink: Hop, udpPort: number): DescribedSample {
  return {
    what: `the tunnel's packets (UDP ${udpPort}, untracked)`,
    hook: "input",
    udpPort,
    tracked: false,
    inputLink: uplink.link,
    outputLink: { name: "", index: 0 },
    source: peer,
    destination: uplink.address,
  };
}
