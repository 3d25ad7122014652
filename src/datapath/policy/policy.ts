/**
 * NetworkPolicy in nftables. The hooks come after DNAT, so rules see the endpoint behind a Service, and before
 * masquerading, so they see the real client. Traffic from the node itself always passes.
 *
 * IPVS, which kube-proxy may use, does not forward: it takes a Service's packets at input and sends them by output.
 * So those are judged at output, where they are the ones whose source is not the node's.
 *
 * Egress and ingress are separate base chains because `accept` ends only one: a packet must get through both.
 */

import { ACCEPT, ctState, is, type Rule } from "../../kernel/nftables/rule.ts";
import type { DesiredSet, Ruleset } from "../../kernel/nftables/ruleset.ts";
import { FAMILIES, type Family } from "../../model/address.ts";
import { DIRECTIONS, type Direction } from "../../plan/policy/compiled.ts";
import type { PolicyChanges, PolicyPlan } from "../../plan/policy/plan.ts";
import { FILTER_PRIORITIES } from "../layout.ts";
import { FamilyPolicy } from "./policy-family.ts";

const REPLIES: Rule = [ctState("established", "related"), ACCEPT];
// Only to and from the node, and only at the hop limit that proves it was not routed.
const NEIGHBOUR_DISCOVERY: Rule = [is("icmpv6 type", { first: 133, last: 136 }), is("ip6 hoplimit", 255), ACCEPT];

const FROM_NODE: Rule = [is("fib saddr type", "local"), ACCEPT];

export class NftablesPolicy {
  private readonly families = new Map<Family, FamilyPolicy>();

  constructor(
    private readonly ruleset: Ruleset,
    private readonly plan: PolicyPlan,
  ) {}

  /** Takes every result of `plan.update()`, in order. */
  render(changes: PolicyChanges, families: readonly Family[]): void {
    let reshaped = false;
    for (const family of FAMILIES) {
      const existing = this.families.get(family);
      if (families.includes(family) === (existing !== undefined)) {
        existing?.apply(changes);
        continue;
      }
      reshaped = true;
      existing?.remove();
      if (existing) this.families.delete(family);
      else this.families.set(family, new FamilyPolicy(this.ruleset, this.plan, family));
    }
    if (reshaped) this.defineHooks();
  }

  /** The sets whose element counters are the drops of each local address. */
  dropCounters(direction: Direction): DesiredSet[] {
    return [...this.families.values()].map((family) => family.isolated[direction]);
  }

  private defineHooks(): void {
    const rules = (direction: Direction): Rule[] =>
      FAMILIES.flatMap((family) => this.families.get(family)?.rules(direction) ?? []);
    for (const direction of DIRECTIONS) {
      const priority = FILTER_PRIORITIES[`${direction}Policy`];
      this.ruleset.defineChain(`policy_${direction}`, {
        hook: { type: "filter", name: "forward", priority },
        rules: [REPLIES, ...rules(direction)],
      });
      this.ruleset.defineChain(`policy_${direction}_ipvs`, {
        hook: { type: "filter", name: "output", priority },
        rules: [REPLIES, FROM_NODE, NEIGHBOUR_DISCOVERY, ...rules(direction)],
      });
    }
    this.ruleset.defineChain("policy_egress_input", {
      hook: { type: "filter", name: "input", priority: FILTER_PRIORITIES.policyAfterIpvs },
      rules: [REPLIES, NEIGHBOUR_DISCOVERY, ...rules("egress")],
    });
  }
}
