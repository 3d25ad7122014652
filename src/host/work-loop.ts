import { SerialQueue } from "./serial-queue.ts";

/** Runs one pass at a time. Requests that arrive before a pass starts share it. A pass that throws ends the process. */
export class WorkLoop {
  private readonly queue = new SerialQueue();
  private queued: Promise<void> | undefined;
  private woken = false;
  private alarm: { at: number; timer: NodeJS.Timeout } | undefined;

  constructor(private readonly pass: () => Promise<void>) {}

  /** Asks for a pass once the current burst of input has been read. */
  readonly wake = (): void => {
    if (this.woken) return;
    this.woken = true;
    setImmediate(() => {
      if (this.woken) void this.next();
    });
  };

  /** Asks for a pass after this long at the latest. Any earlier pass cancels the request. */
  wakeIn(milliseconds: number): void {
    const at = performance.now() + milliseconds;
    if (at >= (this.alarm?.at ?? Number.POSITIVE_INFINITY)) return;
    clearTimeout(this.alarm?.timer);
    this.alarm = { at, timer: setTimeout(() => void this.next(), Math.max(1, Math.ceil(milliseconds))) };
  }

  /** Resolves at the end of a pass that starts after this call. */
  next(): Promise<void> {
    this.queued ??= this.queue.run(() => {
      clearTimeout(this.alarm?.timer);
      this.alarm = undefined;
      this.queued = undefined;
      this.woken = false;
      return this.pass();
    });
    return this.queued;
  }
}
