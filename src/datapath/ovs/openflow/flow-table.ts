import { createHash } from "node:crypto";
import { DeltaTracker } from "../../../model/delta-tracker.ts";
import { encodeActions, encodeMatch, type Flow, hex } from "./syntax.ts";

/** "HF". The other 48 bits of a cookie are a hash of the flow's table, priority and match. */
const COOKIE_PREFIX = "4846";

export interface EncodedFlow {
  readonly table: number;
  readonly priority: number;
  readonly match: string;
  readonly instructions: string;
}

export interface FlowChanges {
  /** Cookies. */
  readonly remove: string[];
  readonly add: [cookie: string, flow: EncodedFlow][];
}

export type FlowPlace = Omit<Flow, "actions">;

export const placeKey = ({ table, priority, match }: FlowPlace): string =>
  hex(table, 1) + hex(priority, 2) + match.join("");

export const cookieOf = (flow: FlowPlace): string =>
  COOKIE_PREFIX + createHash("sha256").update(placeKey(flow)).digest("hex").slice(0, 12);

/** The flows that the bridge should hold, and those that have yet to be written. No I/O. */
export class FlowTable {
  /** By cookie. Of a flow that was read, only the instructions are compared, since the cookie covers the rest. */
  private readonly tracker = new DeltaTracker<EncodedFlow, { readonly instructions: string }>(
    (expected, found) => expected.instructions === found.instructions,
  );
  private readonly batches = new Map<string, ReadonlySet<string>>();

  pendingCount(): number {
    return this.tracker.pendingCount;
  }

  put(flow: Flow): string {
    const cookie = cookieOf(flow);
    const instructions = encodeActions(flow.actions.join(""));
    if (this.tracker.desired.get(cookie)?.instructions !== instructions) {
      const { table, priority } = flow;
      this.tracker.setDesired(cookie, { table, priority, match: encodeMatch(flow.match.join("")), instructions });
    }
    return cookie;
  }

  remove(cookie: string): void {
    this.tracker.setDesired(cookie, undefined);
  }

  /** Replaces the flows that were last given under this name. No two names may share a flow. */
  replace(name: string, flows: readonly Flow[]): void {
    const cookies = new Set(flows.map((flow) => this.put(flow)));
    for (const cookie of this.batches.get(name) ?? []) if (!cookies.has(cookie)) this.remove(cookie);
    if (cookies.size > 0) this.batches.set(name, cookies);
    else this.batches.delete(name);
  }

  /** Replaces what is believed about the bridge with what was read from it: cookie → instructions. */
  observe(actual: ReadonlyMap<string, string>): void {
    this.tracker.observe(new Map(Array.from(actual, ([cookie, instructions]) => [cookie, { instructions }])));
  }

  takeChanges(): FlowChanges {
    const changes: FlowChanges = { remove: [], add: [] };
    for (const { key: cookie, desired, actual } of this.tracker.takePending()) {
      if (actual && (!desired || actual.instructions === AMBIGUOUS)) changes.remove.push(cookie);
      if (desired) changes.add.push([cookie, desired]);
    }
    return changes;
  }
}

/** Stands for the instructions of a cookie that several flows carry. */
export const AMBIGUOUS = "several";
