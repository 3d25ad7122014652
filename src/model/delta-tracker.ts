/** One key whose actual value is not the desired one. `undefined` means absent. */
export interface Delta<Desired, Actual> {
  readonly key: string;
  readonly desired: Desired | undefined;
  readonly actual: Actual | undefined;
}

/**
 * What the kernel should hold, and what it is believed to hold. The actual value is stored only where it differs, so
 * an update costs the same however much is tracked, and a change that is undone before it is written leaves nothing.
 * Set elements, flows, links and routes all use this. No I/O.
 */
export class DeltaTracker<Desired extends Actual, Actual = Desired> {
  private readonly wanted = new Map<string, Desired>();
  private readonly differing = new Map<string, Actual | undefined>();

  constructor(private readonly matches: (expected: Actual, found: Actual) => boolean = Object.is) {}

  get desired(): ReadonlyMap<string, Desired> {
    return this.wanted;
  }

  get pendingCount(): number {
    return this.differing.size;
  }

  setDesired(key: string, desired: Desired | undefined): void {
    const actual = this.actualOf(key);
    if (desired === undefined) this.wanted.delete(key);
    else this.wanted.set(key, desired);
    this.setActual(key, actual);
  }

  actualOf(key: string): Actual | undefined {
    return this.differing.has(key) ? this.differing.get(key) : this.wanted.get(key);
  }

  setActual(key: string, actual: Actual | undefined): void {
    if (this.same(this.wanted.get(key), actual)) this.differing.delete(key);
    else this.differing.set(key, actual);
  }

  /**
   * Replaces the belief with what was read, and gives the keys at which it was wrong.
   * For a partial reading, `wasRead` says which values it would have found.
   */
  observe(found: ReadonlyMap<string, Actual>, wasRead: (believed: Actual) => boolean = () => true): string[] {
    const wrong: string[] = [];
    for (const [key, actual] of found) if (!this.same(this.actualOf(key), actual)) wrong.push(key);
    const noteIfMissing = (key: string, believed: Actual | undefined): void => {
      if (believed !== undefined && !found.has(key) && wasRead(believed)) wrong.push(key);
    };
    for (const [key, desired] of this.wanted) if (!this.differing.has(key)) noteIfMissing(key, desired);
    for (const [key, believed] of this.differing) noteIfMissing(key, believed);
    for (const key of wrong) this.setActual(key, found.get(key));
    return wrong;
  }

  isPending(key: string): boolean {
    return this.differing.has(key);
  }

  pending(): Delta<Desired, Actual>[] {
    return Array.from(this.differing, ([key, actual]) => ({ key, desired: this.wanted.get(key), actual }));
  }

  /** Gives what is pending and assumes that it will be written. If the write fails, `observe` must follow. */
  takePending(): Delta<Desired, Actual>[] {
    const deltas = this.pending();
    this.differing.clear();
    return deltas;
  }

  private same(expected: Actual | undefined, found: Actual | undefined): boolean {
    return expected === undefined || found === undefined ? expected === found : this.matches(expected, found);
  }
}
