/** Which sets and chains a commit must create, rewrite or delete. No I/O. */
import { widthOf } from "./elements.ts";
import type { FoundChain, FoundSet } from "./reader.ts";
import type { ChainSpec, DesiredSet, Ruleset } from "./ruleset.ts";

/** What the kernel holds in a chain: the spec that we wrote, no rules, or rules that are not ours. */
export type ChainState = ChainSpec | "empty" | "unknown";
export type NamedChain = readonly [name: string, spec: ChainSpec];

/** What the kernel's table is believed to hold. */
export interface TableState {
  /** Name → the set whose elements it holds. */
  readonly sets: Map<string, DesiredSet | "unwanted">;
  readonly chains: Map<string, ChainState>;
}

export interface TableDiff {
  readonly newSets: DesiredSet[];
  /** Dropped and defined again between two commits, so the kernel still has the old elements. */
  readonly redefinedSets: DesiredSet[];
  /** Chains that no packet reaches yet. */
  readonly newChains: NamedChain[];
  /** Base chains come last, so that no packet meets a half-built table. */
  readonly rewrittenChains: NamedChain[];
  readonly oldSets: string[];
  readonly oldChains: string[];
}

/** `owns` says which names in the table are this ruleset's to delete. */
export function diffTable(ruleset: Ruleset, state: TableState, owns: (name: string) => boolean): TableDiff {
  const sets = [...ruleset.sets.values()];
  const stale = [...ruleset.chains].filter(([name, spec]) => !sameChain(state.chains.get(name), spec));
  const unreached = ([name, { hook }]: NamedChain): boolean => !hook && (state.chains.get(name) ?? "empty") === "empty";
  const rewritten = stale.filter((chain) => !unreached(chain));
  return {
    newSets: sets.filter(({ name }) => !state.sets.has(name)),
    redefinedSets: sets.filter((set) => (state.sets.get(set.name) ?? set) !== set),
    newChains: stale.filter(unreached),
    rewrittenChains: [...rewritten.filter(([, { hook }]) => !hook), ...rewritten.filter(([, { hook }]) => hook)],
    oldSets: [...state.sets.keys()].filter((name) => !ruleset.sets.has(name) && owns(name)),
    oldChains: [...state.chains.keys()].filter((name) => !ruleset.chains.has(name) && owns(name)),
  };
}

function sameChain(state: ChainState | undefined, spec: ChainSpec): boolean {
  return state === spec || JSON.stringify(state) === JSON.stringify(spec);
}

export function sameHook(found: FoundChain["hook"], { hook }: ChainSpec): boolean {
  return found?.type === hook?.type && found?.name === hook?.name && found?.priority === hook?.priority;
}

/** Whether the kernel's set has the type that we want. */
export function sameType(found: FoundSet, { spec }: DesiredSet): boolean {
  const { key, value = [], interval = false } = spec;
  const valueFits = value[0] === "verdict" || found.valueWidth === widthOf(value);
  return found.keyWidth === widthOf(key) && valueFits && found.interval === interval;
}
