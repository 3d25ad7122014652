import { setTimeout as sleep } from "node:timers/promises";
import { errorMessage } from "../model/errors.ts";
import type { Logger } from "./log.ts";
import { WorkLoop } from "./work-loop.ts";

const RETRY_MS = 2000;

/** How long to wait after a run that took this long, so that constant requests cannot occupy a core. */
export type RateLimit = (tookMs: number) => number;
const DEFAULT_RATE_LIMIT: RateLimit = (tookMs) => Math.min(4 * tookMs, RETRY_MS);

/** Slow work that nothing waits for. Requests made during a run share one more run, and a failed run is retried. */
export class BackgroundTask {
  private readonly loop = new WorkLoop(() => this.run());
  private requested = false;
  private enabled = true;

  constructor(
    /** Completes "Cannot ...". */
    private readonly what: string,
    private readonly work: () => Promise<void>,
    private readonly log: Logger,
    private readonly rateLimit: RateLimit = DEFAULT_RATE_LIMIT,
  ) {}

  request(): void {
    this.requested = true;
    this.loop.wake();
  }

  /** A request made while the task is disabled runs once it is enabled. */
  setEnabled(enabled: boolean): void {
    this.enabled = enabled;
    this.loop.wake();
  }

  private async run(): Promise<void> {
    if (!this.requested || !this.enabled) return;
    this.requested = false;
    const started = performance.now();
    let waitMs = RETRY_MS;
    try {
      await this.work();
      waitMs = this.rateLimit(performance.now() - started);
    } catch (error) {
      this.log.warn(`Cannot ${this.what}, and will try again: ${errorMessage(error)}`);
      this.request();
    }
    await sleep(waitMs, undefined, { ref: false });
  }
}
