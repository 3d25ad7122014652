import type { Rule } from "../../kernel/nftables/rule.ts";
import type { Ruleset } from "../../kernel/nftables/ruleset.ts";

/**
 * Only a connection's first packet visits nat chains, and the first chain that translates it is the last to see it.
 * So none of this costs an established connection anything, and the order below is an order of precedence.
 */
export const NAT_PRIORITIES = {
  /** Ahead of the usual -100, so that rules left behind by kube-proxy cannot send a client to a pod that has gone. */
  services: -110,
  /** Behind Services, ours or kube-proxy's: a load balancer's address may be one of the node's own. */
  hostPorts: -95,
  /** Last, so that it refuses only what no other proxy has translated. */
  unserved: -90,
  /** In postrouting, ahead of masquerading at 100, which would end the visit. */
  tidy: 90,
} as const;

/** Pods and other machines arrive by prerouting, and the node's own processes by output. */
export function defineDestinationHooks(
  ruleset: Ruleset,
  name: string,
  priority: number,
  rules: (hook: "prerouting" | "output") => Rule[],
): void {
  for (const hook of ["prerouting", "output"] as const) {
    ruleset.defineChain(`${name}_${hook}`, { hook: { type: "nat", name: hook, priority }, rules: rules(hook) });
  }
}
