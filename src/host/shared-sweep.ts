import { WorkLoop } from "./work-loop.ts";

/** After a walk, the next waits this many times as long as it took, unless it is urgent. */
const REST_FACTOR = 4;
const MAX_REST_MS = 10_000;

interface Request<T> {
  readonly shouldDelete: (entry: T) => boolean;
  readonly urgent: boolean;
  matched: number;
  resolve(matched: number): void;
  reject(error: unknown): void;
}

/** Deletes entries from a table that can only be walked whole. All the requests that are waiting share one walk. */
export class SharedSweep<T> {
  lastWalkMs = 0;
  private readonly loop = new WorkLoop(() => this.run());
  private waiting: Request<T>[] = [];
  private restUntil = 0;

  constructor(private readonly walk: (shouldDelete: (entry: T) => boolean) => Promise<void>) {}

  /** Gives how many entries it matched. An urgent request waits only for a walk that is under way. */
  request(shouldDelete: (entry: T) => boolean, { urgent = false }: { urgent?: boolean } = {}): Promise<number> {
    return new Promise((resolve, reject) => {
      this.waiting.push({ shouldDelete, urgent, matched: 0, resolve, reject });
      void this.loop.next();
    });
  }

  private async run(): Promise<void> {
    const requests = this.waiting;
    const started = performance.now();
    if (requests.length === 0) return;
    if (started < this.restUntil && !requests.some(({ urgent }) => urgent)) {
      this.loop.wakeIn(this.restUntil - started);
      return;
    }
    this.waiting = [];
    try {
      await this.walk((entry) => {
        const matching = requests.filter(({ shouldDelete }) => shouldDelete(entry));
        for (const request of matching) request.matched++;
        return matching.length > 0;
      });
      for (const { resolve, matched } of requests) resolve(matched);
    } catch (error) {
      for (const { reject } of requests) reject(error);
    }
    this.lastWalkMs = performance.now() - started;
    this.restUntil = performance.now() + Math.min(REST_FACTOR * this.lastWalkMs, MAX_REST_MS);
  }
}
