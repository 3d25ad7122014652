import { type Backoff, backoffDelay } from "../../model/backoff.ts";
import type { Problem } from "../../model/causes/index.ts";
import { asProblem } from "../../model/errors.ts";
import { RepairHistory, UNDELAYED_REPAIRS } from "./repair-history.ts";
import type { StepState } from "./schedule.ts";
import type { Step } from "./step.ts";

const DEFAULT_BACKOFF: Backoff = { firstMs: 50, maxMs: 2000 };
/** Lets one command's burst of notifications end before anything is read. */
const SETTLE_MS = 10;

/** Runs one step and keeps its state, for as long as this agent stays active. */
export class StepRunner implements StepState {
  enabled = true;
  dirty = true;
  verifyAt: number | undefined;
  retryAt: number | undefined;
  succeeded = false;
  failure: Problem | undefined;
  private findings: readonly Problem[] = [];
  private inputs: readonly unknown[] | undefined;
  private retries = 0;
  private mustVerify = false;
  private readonly history = new RepairHistory();

  constructor(
    readonly step: Step,
    private readonly now: () => number,
  ) {}

  get failed(): boolean {
    return this.failure !== undefined;
  }

  readInputs(): void {
    if (!this.step.inputs) return;
    const inputs = this.step.inputs();
    this.enabled = inputs !== undefined;
    this.dirty ||= inputs?.some((value, index) => value !== this.inputs?.[index]) ?? false;
    this.inputs = inputs;
  }

  suspect(): void {
    const now = this.now();
    this.verifyAt ??= Math.max(now + SETTLE_MS, this.history.delayedUntil(now) ?? now);
  }

  /** If damage is suspected, verifies without the usual wait. */
  expedite(): void {
    if (this.verifyAt !== undefined) this.verifyAt = Number.NEGATIVE_INFINITY;
  }

  /** Verifies at once, as after a failure. */
  recover(): void {
    this.mustVerify = true;
    this.retryAt = Number.NEGATIVE_INFINITY;
  }

  /** Gives the repairs that it made. */
  async run({ paused }: { paused: boolean }): Promise<readonly Problem[]> {
    const { step, failed } = this;
    const started = this.now();
    const suspected = !paused && (this.verifyAt ?? Number.POSITIVE_INFINITY) <= started;
    const retry = (this.retryAt ?? Number.POSITIVE_INFINITY) <= started;
    const reason = {
      verify: suspected || failed || this.mustVerify,
      planned: !this.succeeded || (this.dirty && !failed),
      failed,
      retry,
      paused,
    };
    this.dirty = false;
    this.mustVerify = false;
    if (suspected) this.verifyAt = undefined;
    if (retry || failed) this.retryAt = undefined;
    try {
      const { repairs = [], problems = [], unfinished = false } = await step.run(reason);
      this.succeeded = true;
      this.failure = undefined;
      this.findings = problems;
      if (unfinished) this.scheduleRetry();
      else this.cancelRetry();
      for (const { detail } of repairs) this.history.add(this.now(), detail);
      return repairs;
    } catch (error) {
      if (step.role === "planning") throw error;
      this.failure = asProblem(error);
      this.scheduleRetry();
      return [];
    }
  }

  problems(): Problem[] {
    const problems = [...(this.failure ? [this.failure] : []), ...this.findings];
    if (this.history.delayedUntil(this.now()) === undefined) return problems;
    const { step, history } = this;
    const detail = `More than ${UNDELAYED_REPAIRS} repairs of the ${step.name} in a minute. The last: ${history.lastDetail}`;
    return [...problems, { cause: "repeated-damage", detail }];
  }

  private scheduleRetry(): void {
    this.retryAt ??= this.now() + backoffDelay(this.step.backoff ?? DEFAULT_BACKOFF, ++this.retries);
  }

  private cancelRetry(): void {
    this.retries = 0;
    // `recover` may have been called during the run.
    if (!this.mustVerify) this.retryAt = undefined;
  }
}
