/** Counts the users of each of some shared things. */
export class RefCounts<Key> {
  private readonly counts = new Map<Key, number>();

  get size(): number {
    return this.counts.size;
  }

  keys(): IterableIterator<Key> {
    return this.counts.keys();
  }

  /** Gives whether this is its first user. */
  acquire(key: Key): boolean {
    const count = this.counts.get(key) ?? 0;
    this.counts.set(key, count + 1);
    return count === 0;
  }

  /** Gives whether that was its last user. */
  release(key: Key): boolean {
    const count = (this.counts.get(key) ?? 0) - 1;
    if (count > 0) this.counts.set(key, count);
    else this.counts.delete(key);
    return count <= 0;
  }
}
