export interface Change<T> {
  readonly before: T | undefined;
  readonly after: T | undefined;
}

/** Several owners may claim one address and port. The winner depends on the claims, never on the order they came in. */
export class Claims<T> {
  private readonly winners = new Map<string, T>();
  /** Only for contested keys; best first. */
  private readonly losers = new Map<string, T[]>();
  /** Key → its winner when changes were last taken. */
  private changed = new Map<string, T | undefined>();

  constructor(
    private readonly keyOf: (claim: T) => string,
    private readonly compare: (left: T, right: T) => number,
  ) {}

  get size(): number {
    return this.winners.size;
  }

  get(key: string): T | undefined {
    return this.winners.get(key);
  }

  /** Withdraws the earlier claims, by identity, and makes new ones. */
  replace(withdrawn: readonly T[], made: readonly T[]): void {
    for (const claim of withdrawn) this.edit(claim, (claims) => claims.filter((other) => other !== claim));
    for (const claim of made) this.edit(claim, (claims) => [...claims, claim].sort(this.compare));
  }

  takeChanges(): Change<T>[] {
    const changes: Change<T>[] = [];
    for (const [key, before] of this.changed) {
      const after = this.winners.get(key);
      if (before !== after) changes.push({ before, after });
    }
    this.changed = new Map();
    return changes;
  }

  conflicts(): { winner: T; loser: T }[] {
    return [...this.losers].flatMap(([key, losers]) =>
      losers.map((loser) => ({ winner: this.winners.get(key) as T, loser })),
    );
  }

  private edit(claim: T, change: (claims: T[]) => T[]): void {
    const key = this.keyOf(claim);
    const before = this.winners.get(key);
    if (!this.changed.has(key)) this.changed.set(key, before);
    const [winner, ...losers] = change(before === undefined ? [] : [before, ...(this.losers.get(key) ?? [])]);
    if (winner === undefined) this.winners.delete(key);
    else this.winners.set(key, winner);
    if (losers.length > 0) this.losers.set(key, losers);
    else this.losers.delete(key);
  }
}
