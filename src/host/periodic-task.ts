import { setTimeout as sleep } from "node:timers/promises";
import { WorkLoop } from "./work-loop.ts";

/** Gathers a burst of wakes into one run, and keeps a job that always wakes itself from starving others. */
const MIN_INTERVAL_MS = 10;

/** Runs a job after each interval, or sooner when woken, and never twice at once. */
export class PeriodicTask {
  private loop: WorkLoop | undefined;

  readonly wake = (): void => this.loop?.wake();

  /** A job that throws is reported and carries on. Resolves once `signal` has aborted and the job has returned. */
  run(
    job: () => Promise<void>,
    intervalMs: number,
    failed: (error: unknown) => void,
    signal?: AbortSignal,
  ): Promise<void> {
    return new Promise((stopped) => {
      const loop = new WorkLoop(async () => {
        if (signal?.aborted) return stopped();
        await job().catch(failed);
        await sleep(MIN_INTERVAL_MS);
        loop.wakeIn(intervalMs);
      });
      this.loop = loop;
      signal?.addEventListener("abort", loop.wake, { once: true });
      void loop.next();
    });
  }
}
