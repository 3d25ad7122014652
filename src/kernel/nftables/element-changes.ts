import { addElements, deleteElements, type Element } from "./elements.ts";
import { Transaction } from "./protocol.ts";
import type { DesiredSet } from "./ruleset.ts";

export interface ElementChange {
  readonly set: DesiredSet;
  readonly key: string;
  readonly before: string | undefined;
  readonly after: string | undefined;
}

/**
 * Takes what is pending in these sets, in an order that is safe even if it has to be split: what an element leads to
 * is added before it, and removed after it. Ranges go first, since new ones may overlap them.
 */
export function takeChanges(sets: readonly DesiredSet[]): ElementChange[] {
  const rangeRemovals: ElementChange[] = [];
  const additions: ElementChange[] = [];
  const removals: ElementChange[] = [];
  for (const set of sets.toSorted((left, right) => left.order - right.order)) {
    for (const { key, actual: before, desired: after } of set.takePending()) {
      const list = after !== undefined ? additions : set.spec.interval ? rangeRemovals : removals;
      list.push({ set, key, before, after });
    }
  }
  return rangeRemovals.concat(additions, removals.reverse());
}

export function* encodeChanges(changes: readonly ElementChange[], perTransaction: number): Generator<Buffer> {
  for (let start = 0; start < changes.length; start += perTransaction) {
    const bySet = new Map<DesiredSet, { removed: string[]; added: Element[] }>();
    for (const { set, key, before, after } of changes.slice(start, start + perTransaction)) {
      const group = bySet.get(set) ?? { removed: [], added: [] };
      bySet.set(set, group);
      if (before !== undefined) group.removed.push(key);
      if (after !== undefined) group.added.push([key, after]);
    }
    const transaction = new Transaction();
    for (const [set, { removed, added }] of bySet) {
      deleteElements(transaction, set, removed);
      addElements(transaction, set, added);
    }
    yield transaction.finish();
  }
}
