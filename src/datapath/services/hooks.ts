import type { Rule } from "../../kernel/nftables/rule.ts";
import type { Ruleset } from "../../kernel/nftables/ruleset.ts";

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
