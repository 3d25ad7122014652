import type { TableEdit } from "../../../kernel/nftables/events.ts";
import type { NftTable } from "../../../kernel/nftables/table.ts";
import { ProblemError } from "../../../model/errors.ts";
import type { FeatureSet } from "../../features/feature-set.ts";
import type { Outcome, RunReason, Step } from "../step.ts";

/** Beyond this many, the whole table is read. */
const MAX_EDITS = 1000;
/** A refused feature is retried with the step's back-off, but no more often than this: each retry reads every chain. */
const REFUSAL_RETRY_MS = 10_000;

/** Commits the nftables table. It comes before any route, so that no route leads to a pod whose policy is missing. */
export class RulesetStep implements Step {
  readonly name = "ruleset";
  readonly role = "required";
  readonly after = ["attachments", "render"] as const;
  readonly incremental = true;
  /** Other programs' edits. The table is told of them only when a repair is due, so a pause leaves them in place. */
  private edits: (TableEdit | undefined)[] = [];
  private culprit: string | undefined;
  private hasCommitted = false;
  private retriedAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly table: NftTable,
    private readonly features: FeatureSet,
  ) {}

  inputs(): unknown[] {
    return [this.features.generation];
  }

  /** Call on becoming active. */
  reset(): void {
    this.hasCommitted = false;
    this.table.suspect();
    this.table.retryRefused();
  }

  /** Another program changed that set or chain or, given neither, anything. */
  noteEdit(edit: TableEdit | undefined): void {
    if (this.edits.length < MAX_EDITS) this.edits.push(edit);
    else this.edits = [undefined];
  }

  noteCulprit(culprit: string): void {
    this.culprit = culprit;
  }

  /** For the periodic pass, in case a notification was lost unnoticed. */
  noteOthersWrites(): void {
    if (this.table.othersHaveWritten()) this.noteEdit(undefined);
  }

  async run({ verify, failed, retry, paused }: RunReason): Promise<Outcome> {
    const { table } = this;
    const fromScratch = failed || !this.hasCommitted;
    // What the plan changed is committed first, so that whatever the second commit writes is a repair.
    let damaged = !(await this.commitPlan({ paused, fromScratch }));
    if (verify || damaged || (retry && !paused && performance.now() - this.retriedAt > REFUSAL_RETRY_MS)) {
      this.retriedAt = performance.now();
      table.retryRefused();
      for (const edit of this.edits.splice(0)) table.suspect(edit);
      damaged = await table.commit();
    }
    this.hasCommitted = true;
    this.features.committed({ repaired: damaged || fromScratch });
    const unfinished = table.refusals.size > 0;
    if (!damaged) return { unfinished };
    const detail = `restored table inet holdfast after a change by ${this.culprit ?? "an unknown process"}`;
    this.culprit = undefined;
    return { unfinished, repairs: [{ cause: "ruleset-damaged", detail }] };
  }

  /** Gives false if the commit failed and another program has written to nftables, which may be the reason. */
  private async commitPlan({ paused, fromScratch }: { paused: boolean; fromScratch: boolean }): Promise<boolean> {
    try {
      await this.table.commit();
      return true;
    } catch (error) {
      if (paused) throw new ProblemError("repairs-paused", "The nftables table was edited, and cannot follow changes");
      if (fromScratch || !this.table.othersHaveWritten()) throw error;
      return false;
    }
  }
}
