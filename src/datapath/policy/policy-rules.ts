/** Compiled policy → nftables rules. */
import { ACCEPT, type AddressSelector, inRanges, inSet, is, jump, type Rule } from "../../kernel/nftables/rule.ts";
import type { DesiredSet } from "../../kernel/nftables/ruleset.ts";
import { formatRule } from "../../kernel/nftables/syntax.ts";
import { type Family, familyOf } from "../../model/address.ts";
import type { CompiledPolicy, Direction, Group, Peers, Ports } from "../../plan/policy/compiled.ts";
import { contentId } from "../../plan/policy/content-id.ts";
import { SYNTAX } from "../nft-syntax.ts";

export interface ScopeChains {
  /** The chain that allows what these policies allow. Absent when they allow nothing. */
  readonly entry: string | undefined;
  /** Name → rules. A name is a hash of the rules, so a chain never changes and equal ones are shared. */
  readonly chains: ReadonlyMap<string, readonly Rule[]>;
}

type SetOf = (group: Group) => DesiredSet;

export const subjectField = (family: Family, direction: Direction): AddressSelector =>
  SYNTAX[family][direction === "ingress" ? "daddr" : "saddr"];
const peerField = (family: Family, direction: Direction): AddressSelector =>
  subjectField(family, direction === "ingress" ? "egress" : "ingress");

/** Peers jump to a chain of ports, so the number of rules is their sum and not their product. */
export function chainsFor(
  policies: readonly CompiledPolicy[],
  direction: Direction,
  family: Family,
  setOf: SetOf,
): ScopeChains {
  const chains = new Map<string, readonly Rule[]>();
  const define = (kind: string, rules: readonly Rule[]): string => {
    const distinct = new Map(rules.map((rule) => [formatRule(rule), rule]));
    const name = `policy_${kind}${family}_${contentId([...distinct.keys()])}`;
    chains.set(name, [...distinct.values()]);
    return name;
  };
  const rules = policies.flatMap((policy) =>
    (policy[direction] ?? []).flatMap(({ peers, ports }) => {
      const matches = peerMatches(peers, peerField(family, direction), family, setOf);
      if (matches.length === 0) return [];
      const subject = inSet([subjectField(family, direction)], setOf(policy.subjects));
      const verdict = ports === "any" ? ACCEPT : jump(define("ports", portRules(ports, family, setOf)));
      return matches.map((peer): Rule => [subject, ...peer, verdict]);
    }),
  );
  return { entry: rules.length > 0 ? define(direction, rules) : undefined, chains };
}

/** Alternatives, of which a packet must match one. */
function peerMatches(peers: Peers | "any", field: AddressSelector, family: Family, setOf: SetOf): Rule[] {
  if (peers === "any") return [[]];
  const ranges = peers.ranges.filter(({ first }) => familyOf(first) === family);
  return [
    ...peers.groups.map((group) => [inSet([field], setOf(group))]),
    ...(ranges.length > 0 ? [[inRanges(field, ranges)]] : []),
  ];
}

function portRules({ ranges, named }: Ports, family: Family, setOf: SetOf): Rule[] {
  return [
    ...ranges.map(({ protocol, first, last }) => [is(`${protocol} dport`, { first, last }), ACCEPT]),
    ...named.map((group) => [inSet([SYNTAX[family].daddr, `${group.protocol} dport`], setOf(group)), ACCEPT]),
  ];
}
