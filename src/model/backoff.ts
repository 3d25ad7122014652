export interface Backoff {
  readonly firstMs: number;
  readonly maxMs: number;
  /** Default: 2. */
  readonly factor?: number;
}

/** How long to wait after this many failures in a row. */
export function backoffDelay({ firstMs, maxMs, factor = 2 }: Backoff, failures: number): number {
  return failures > 0 ? Math.min(firstMs * factor ** (failures - 1), maxMs) : 0;
}
