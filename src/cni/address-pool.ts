import {
  type Address,
  addressAt,
  type Cidr,
  contains,
  familyOf,
  networkOf,
  parseAddress,
  sizeOf,
  toNumber,
} from "../model/address.ts";

/** The network's own address and the gateway come first. */
const FIRST_OFFSET = 2n;
const REMEMBERED_RELEASES = 4096;

export interface PoolHistory {
  /** The offset of the first address that has never been used. */
  readonly next: string;
  /** Oldest first. Those in use come last, since any of them may be freed while no agent runs. */
  readonly released: readonly string[];
}

/**
 * Chooses addresses of one subnet, reusing each as late as it can. The caller says which are in use, from the pods'
 * links.
 */
export class AddressPool {
  private readonly used = new Set<Address>();
  private readonly released = new Set<Address>();
  private readonly end: bigint;
  private next = FIRST_OFFSET;

  constructor(
    readonly subnet: Cidr,
    history?: PoolHistory,
  ) {
    this.end = sizeOf(subnet) - (familyOf(subnet) === 4 ? 1n : 0n);
    if (history) {
      this.next = BigInt(history.next) > FIRST_OFFSET ? BigInt(history.next) : FIRST_OFFSET;
      for (const address of history.released.map(parseAddress)) {
        if (address && this.hasGivenOut(address)) this.released.add(address);
      }
    }
  }

  get capacity(): number {
    return Number(this.end - FIRST_OFFSET);
  }

  get inUse(): number {
    return this.used.size;
  }

  history(): PoolHistory {
    return { next: String(this.next), released: [...this.released, ...this.used] };
  }

  hold(address: Address): void {
    if (!contains(this.subnet, address)) return;
    this.used.add(address);
    this.released.delete(address);
    const offset = this.offsetOf(address);
    if (offset >= this.next) this.next = offset + 1n;
  }

  release(address: Address): void {
    if (!this.used.delete(address)) return;
    this.released.add(address);
    const [oldest] = this.released;
    if (oldest && this.released.size > REMEMBERED_RELEASES) this.released.delete(oldest);
  }

  /** Takes the best free address that `avoid` does not name, or failing that the best of all. */
  take(avoid: (address: Address) => boolean): Address | undefined {
    let fallback: Address | undefined;
    for (const address of this.freeAddresses()) {
      fallback ??= address;
      if (avoid(address)) continue;
      this.hold(address);
      return address;
    }
    if (fallback) this.hold(fallback);
    return fallback;
  }

  /** Never used; then released too long ago to remember; then released, oldest first. */
  private *freeAddresses(): Generator<Address> {
    for (let offset = this.next; offset < this.end; offset++) yield addressAt(this.subnet, offset);
    const forgotten = this.used.size + this.released.size < this.capacity;
    for (let offset = FIRST_OFFSET; forgotten && offset < this.next && offset < this.end; offset++) {
      const address = addressAt(this.subnet, offset);
      if (!this.released.has(address) && !this.used.has(address)) yield address;
    }
    yield* this.released;
  }

  private hasGivenOut(address: Address): boolean {
    if (!contains(this.subnet, address)) return false;
    const offset = this.offsetOf(address);
    return offset >= FIRST_OFFSET && offset < this.next && offset < this.end;
  }

  private offsetOf(address: Address): bigint {
    return toNumber(address) - toNumber(networkOf(this.subnet));
  }
}
