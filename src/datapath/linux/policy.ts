/**
 * NetworkPolicy in nftables. The hooks come after DNAT, so rules see the endpoint behind a Service, and before
 * masquerading, so they see the real client. Traffic from the node itself takes neither hook, and so always passes.
 *
 * Egress and ingress are separate base chains because `accept` ends only one: a packet must get through both.
 */
import { ACCEPT, ctState, is, type Rule } from "../../kernel/nftables/rule.ts";
import type { DesiredSet, Ruleset } from "../../kernel/nftables/ruleset.ts";
import { FAMILIES, type Family } from "../../model/address.ts";
import type { Direction } from "../../plan/policy/compiled.ts";
import type { PolicyChanges, PolicyPlan } from "../../plan/policy/plan.ts";
import { FamilyPolicy } from "./policy-family.ts";

const REPLIES: Rule = [ctState("established", "related"), ACCEPT];
// Only on the way to the node, and only at the hop limit that proves it was not routed.
const NEIGHBOUR_DISCOVERY: Rule = [is("icmpv6 type", { first: 133, last: 136 }), is("ip6 hoplimit", 255), ACCEPT];

const EGRESS_PRIORITY = 10;
const INGRESS_PRIORITY = 11;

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
    this.ruleset.defineChain("policy_egress", {
      hook: { type: "filter", name: "forward", priority: EGRESS_PRIORITY },
      rules: [REPLIES, ...rules("egress")],
    });
    this.ruleset.defineChain("policy_egress_to_node", {
      hook: { type: "filter", name: "input", priority: EGRESS_PRIORITY },
      rules: [REPLIES, NEIGHBOUR_DISCOVERY, ...rules("egress")],
    });
    this.ruleset.defineChain("policy_ingress", {
      hook: { type: "filter", name: "forward", priority: INGRESS_PRIORITY },
      rules: [REPLIES, ...rules("ingress")],
    });
  }
}
