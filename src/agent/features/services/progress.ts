/** Twice kube-proxy's sync period, which is what load balancers' settings assume. */
const MAX_WAIT_MS = 60_000;

/** Follows changes from the watch to the kernel. Times are from a monotonic clock, in milliseconds. */
export class Progress {
  /** When the oldest change that is not yet rendered arrived. */
  private queued: number | undefined;
  /** The same for changes that are rendered, and not yet in the kernel. */
  private inFlight: number | undefined;
  private started = false;

  changed(now: number): void {
    this.queued ??= now;
  }

  rendered(now: number): void {
    // Time spent on the first listing is not counted, since nothing can be programmed until it is complete.
    this.inFlight ??= this.started ? this.queued : now;
    this.queued = undefined;
    this.started = true;
  }

  /** Gives how long the oldest change took, if there was one. */
  committed(now: number): number | undefined {
    const since = this.inFlight;
    this.inFlight = undefined;
    return since === undefined ? undefined : now - since;
  }

  /** Time spent standing by does not count: another agent was doing the work. */
  resume(now: number): void {
    if (this.queued !== undefined) this.queued = now;
    if (this.inFlight !== undefined) this.inFlight = now;
  }

  healthy(now: number): boolean {
    return !this.started || now - (this.inFlight ?? this.queued ?? now) <= MAX_WAIT_MS;
  }
}
