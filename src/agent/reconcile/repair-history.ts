import { type Backoff, backoffDelay } from "../../model/backoff.ts";

const WINDOW_MS = 60_000;
export const UNDELAYED_REPAIRS = 20;
const BACKOFF: Backoff = { firstMs: 500, maxMs: 15_000 };

/** The recent repairs of one step. When another program keeps undoing them, each waits longer than the last. */
export class RepairHistory {
  lastDetail = "";
  private times: number[] = [];

  add(now: number, detail: string): void {
    this.times = [...this.recent(now), now];
    this.lastDetail = detail;
  }

  /** The earliest time for the next repair, if it has to wait. */
  delayedUntil(now: number): number | undefined {
    const recent = this.recent(now);
    const delayMs = backoffDelay(BACKOFF, recent.length - UNDELAYED_REPAIRS);
    return delayMs > 0 ? (recent.at(-1) ?? now) + delayMs : undefined;
  }

  /**
   * The repairs of the last minute. Delays would lower that count and so end themselves, with the damage still going on.
   * Once they have begun, older repairs therefore count too, until a whole minute passes with none.
   */
  private recent(now: number): number[] {
    const { times } = this;
    const last = times.at(-1) ?? Number.NEGATIVE_INFINITY;
    if (now - last > WINDOW_MS) return [];
    if (times.length > UNDELAYED_REPAIRS) return times.slice(-2 * UNDELAYED_REPAIRS);
    return times.filter((time) => last - time <= WINDOW_MS);
  }
}
