import { ACCEPT, DROP, inSet, type Rule, vmap } from "../../kernel/nftables/rule.ts";
import type { DesiredSet, Ruleset } from "../../kernel/nftables/ruleset.ts";
import { type Address, type Family, familyOf, type Port } from "../../model/address.ts";
import { RefCounts } from "../../model/ref-counts.ts";
import { DIRECTIONS, type Direction, type Group } from "../../plan/policy/compiled.ts";
import type { PolicyChanges, PolicyPlan } from "../../plan/policy/plan.ts";
import { SYNTAX } from "../nft-syntax.ts";
import { chainsFor, subjectField } from "./policy-rules.ts";

/** The chains and groups that one scope's policies refer to. */
interface Rendered {
  readonly entries: Partial<Record<Direction, string | undefined>>;
  readonly chains: Set<string>;
  readonly groups: Set<Group>;
}

/** The sets and chains of one IP family. */
export class FamilyPolicy {
  /** Isolated local address → the chain of its scope. */
  private readonly allow: Record<Direction, DesiredSet>;
  /** Isolated local addresses. A packet that gets here is dropped, so each element counts its pod's drops. */
  readonly isolated: Record<Direction, DesiredSet>;
  /** `address . address`, since nft cannot compare two fields. */
  private readonly itself: DesiredSet;
  private readonly sets = new Map<Group, DesiredSet>();
  private readonly rendered = new Map<string, Rendered>();
  private readonly users = new RefCounts<Group | string>();

  constructor(
    private readonly ruleset: Ruleset,
    private readonly plan: PolicyPlan,
    private readonly family: Family,
  ) {
    const { field } = SYNTAX[family];
    const perDirection = (define: (direction: Direction) => DesiredSet): Record<Direction, DesiredSet> => ({
      egress: define("egress"),
      ingress: define("ingress"),
    });
    this.itself = ruleset.defineSet(`policy_itself${family}`, { key: [field, field] });
    this.allow = perDirection((direction) =>
      ruleset.defineSet(`policy_${direction}_allow${family}`, { key: [field], value: ["verdict"] }),
    );
    this.isolated = perDirection((direction) =>
      ruleset.defineSet(`policy_${direction}_isolated${family}`, { key: [field], counter: true }),
    );
    this.renderScopes(plan.scopes());
    for (const address of plan.attached.keys()) this.renderSubject(address);
  }

  /** This family's share of a base chain. */
  rules(direction: Direction): Rule[] {
    const { saddr, daddr } = SYNTAX[this.family];
    const subject = subjectField(this.family, direction);
    return [
      [inSet([saddr, daddr], this.itself), ACCEPT],
      [vmap([subject], this.allow[direction])],
      [inSet([subject], this.isolated[direction]), DROP],
    ];
  }

  apply(changes: PolicyChanges): void {
    // Members are updated before scopes, because a set that a scope creates below is filled with its current members.
    for (const { group, address, port, joined } of changes.members) {
      const set = familyOf(address) === this.family ? this.sets.get(group) : undefined;
      if (joined) set?.put(elementOf(address, port));
      else set?.remove(elementOf(address, port));
    }
    this.renderScopes(changes.scopes);
    for (const address of changes.attached) this.renderSubject(address);
  }

  remove(): void {
    for (const rendered of this.rendered.values()) this.release(rendered);
    for (const set of [this.itself, ...Object.values(this.allow), ...Object.values(this.isolated)]) {
      this.ruleset.dropSet(set);
    }
  }

  private renderScopes(scopes: Iterable<string>): void {
    const replaced: Rendered[] = [];
    for (const scope of scopes) {
      const before = this.rendered.get(scope);
      if (before) replaced.push(before);
      if (this.plan.policiesIn(scope).length > 0) this.rendered.set(scope, this.renderScope(scope));
      else this.rendered.delete(scope);
    }
    for (const rendered of replaced) this.release(rendered);
  }

  private renderScope(scope: string): Rendered {
    const rendered: Rendered = { entries: {}, chains: new Set(), groups: new Set() };
    for (const direction of DIRECTIONS) {
      const { entry, chains } = chainsFor(this.plan.policiesIn(scope), direction, this.family, (group) => {
        rendered.groups.add(group);
        return this.sets.get(group) ?? this.createSet(group);
      });
      rendered.entries[direction] = entry;
      for (const [name, rules] of chains) {
        rendered.chains.add(name);
        this.ruleset.defineChain(name, { rules });
      }
    }
    for (const used of [...rendered.chains, ...rendered.groups]) this.users.acquire(used);
    return rendered;
  }

  private release({ chains, groups }: Rendered): void {
    for (const name of chains) if (this.users.release(name)) this.ruleset.dropChain(name);
    for (const group of groups) {
      const set = this.sets.get(group);
      if (!set || !this.users.release(group)) continue;
      this.ruleset.dropSet(set);
      this.sets.delete(group);
    }
  }

  private createSet(group: Group): DesiredSet {
    const { field } = SYNTAX[this.family];
    const set = this.ruleset.defineSet(`policy_${group.kind}${this.family}_${group.id}`, {
      key: group.kind === "pods" ? [field] : [field, "port"],
    });
    this.sets.set(group, set);
    for (const address of group.members.keys()) {
      if (familyOf(address) !== this.family) continue;
      if (group.kind === "pods") set.put(address);
      else for (const port of group.members.get(address) ?? []) set.put(elementOf(address, port));
    }
    return set;
  }

  private renderSubject(address: Address): void {
    if (familyOf(address) !== this.family) return;
    const owner = this.plan.attached.get(address);
    const entries = owner && this.rendered.get(this.plan.scopeOf(owner.namespace))?.entries;
    const isolatedIn = DIRECTIONS.filter((direction) => owner && this.plan.isolating(address, direction).length > 0);
    for (const direction of DIRECTIONS) {
      const isolated = isolatedIn.includes(direction);
      const entry = isolated ? entries?.[direction] : undefined;
      if (entry) this.allow[direction].put(address, `jump ${entry}`);
      else this.allow[direction].remove(address);
      if (isolated) this.isolated[direction].put(address);
      else this.isolated[direction].remove(address);
    }
    if (isolatedIn.length > 0) this.itself.put(`${address} . ${address}`);
    else this.itself.remove(`${address} . ${address}`);
  }
}

const elementOf = (address: Address, port: Port | undefined): string => (port ? `${address} . ${port}` : address);
