import { readIfPresent, replaceFile } from "../host/files.ts";
import type { Logger } from "../host/log.ts";
import { WorkLoop } from "../host/work-loop.ts";
import type { Connection, deleteConnections } from "../kernel/conntrack.ts";
import { type Address, type Cidr, contains } from "../model/address.ts";
import type { Problem } from "../model/causes/index.ts";
import { errorMessage, ProblemError } from "../model/errors.ts";
import { gatewayOf } from "../plan/nodes.ts";
import { AddressPool, type PoolHistory } from "./address-pool.ts";

const FORMAT_VERSION = 1;
/** A walk of the connection table costs more than an ADD, so releases wait to share one. */
const SWEEP_DELAY_MS = 100;

const addressesOf = ({ original, reply }: Connection): Address[] => [
  original.source,
  original.destination,
  reply.source,
];

/** Gives out pod addresses, and never one that the connection table still knows. */
export class Allocator {
  private pools: AddressPool[] = [];
  private readonly used = new Set<Address>();
  /** Free addresses that may still have connections. Each release is a new object, so a sweep can tell a later one. */
  private readonly unswept = new Map<Address, object>();
  /**
   * Free addresses that had connections at start-up. They may be another plugin's live pods, so they are swept only
   * when taken.
   */
  private readonly inherited = new Set<Address>();
  /** One request at a time, since each adds to the cost of every entry in the walk. */
  private readonly backgroundSweep = new WorkLoop(() =>
    this.sweep({ urgent: false }).catch((error: unknown) =>
      this.log.warn(`Cannot clear old connections: ${errorMessage(error)}`),
    ),
  );
  private timer: NodeJS.Timeout | undefined;
  private survey: Promise<unknown> | undefined;

  constructor(
    /** The order of reuse. It is only advice: which addresses are free is never read from it. */
    private readonly historyPath: string,
    private readonly conntrack: { readonly deleteConnections: typeof deleteConnections },
    private readonly log: Logger,
  ) {}

  setSubnets(subnets: readonly Cidr[]): void {
    if (String(subnets) === String(this.pools.map((pool) => pool.subnet))) return;
    this.pools = subnets.map((subnet) => this.openPool(subnet));
    for (const address of this.used) this.hold([address]);
    this.survey = undefined;
    this.surveyed().catch(() => undefined);
  }

  /** Forgets everything, because another agent takes over. */
  reset(): void {
    if (this.timer) this.saveHistory();
    clearTimeout(this.timer);
    this.timer = undefined;
    this.pools = [];
    this.used.clear();
    this.unswept.clear();
    this.inherited.clear();
  }

  hold(addresses: readonly Address[]): void {
    for (const address of addresses) {
      this.used.add(address);
      for (const pool of this.pools) pool.hold(address);
    }
  }

  release(addresses: readonly Address[]): void {
    for (const address of addresses) {
      this.used.delete(address);
      this.unswept.set(address, {});
      for (const pool of this.pools) pool.release(address);
    }
    this.sweepSoon();
  }

  /** One address of each subnet, or none. `avoid` names those that other pods still appear to have. */
  async allocate(avoid: (address: Address) => boolean): Promise<{ address: Address; gateway: Address }[]> {
    await this.surveyed();
    const full = this.problems()[0];
    if (full) throw new ProblemError(full.cause, full.detail);
    const taken = this.pools.flatMap((pool) => {
      const address = pool.take(avoid);
      return address ? [{ address, gateway: gatewayOf(pool.subnet) }] : [];
    });
    const addresses = taken.map(({ address }) => address);
    this.hold(addresses);
    for (const address of addresses) if (this.inherited.delete(address)) this.unswept.set(address, {});
    try {
      if (addresses.some((address) => this.unswept.has(address))) await this.sweep({ urgent: true });
    } catch (error) {
      this.release(addresses);
      throw error;
    }
    this.sweepSoon();
    return taken;
  }

  usage(): { subnet: Cidr; used: number; capacity: number }[] {
    return this.pools.map(({ subnet, inUse, capacity }) => ({ subnet, used: inUse, capacity }));
  }

  problems(): Problem[] {
    return this.pools
      .filter((pool) => pool.inUse >= pool.capacity)
      .map(({ subnet, capacity }) => ({
        cause: "ip-exhausted",
        detail: `Subnet ${subnet} is full: all ${capacity} pod addresses are in use`,
      }));
  }

  /** Finds the free addresses that still have connections, since the last agent may have died before its sweep. */
  private surveyed(): Promise<unknown> {
    const note = (connection: Connection): false => {
      for (const address of addressesOf(connection)) {
        if (!this.used.has(address) && this.pools.some(({ subnet }) => contains(subnet, address)))
          this.inherited.add(address);
      }
      return false;
    };
    this.survey ??= this.conntrack.deleteConnections(note, { urgent: true }).catch((error: unknown) => {
      this.survey = undefined;
      throw error;
    });
    return this.survey;
  }

  private sweepSoon(): void {
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      this.saveHistory();
      this.backgroundSweep.wake();
    }, SWEEP_DELAY_MS);
  }

  private async sweep(options: { urgent: boolean }): Promise<void> {
    const batch = new Map(this.unswept);
    if (batch.size === 0) return;
    // A walk can start long after it was asked for. By then another may have cleared the address for a new pod.
    const isStale = (address: Address): boolean =>
      batch.has(address) && batch.get(address) === this.unswept.get(address);
    await this.conntrack.deleteConnections((connection) => addressesOf(connection).some(isStale), options);
    for (const address of batch.keys()) if (isStale(address)) this.unswept.delete(address);
  }

  private openPool(subnet: Cidr): AddressPool {
    try {
      const stored = JSON.parse(readIfPresent(this.historyPath)?.toString() ?? "{}");
      return new AddressPool(subnet, stored.version === FORMAT_VERSION ? stored.subnets[subnet] : undefined);
    } catch {
      return new AddressPool(subnet);
    }
  }

  private saveHistory(): void {
    if (this.pools.length === 0) return;
    const subnets: Record<string, PoolHistory> = Object.fromEntries(
      this.pools.map((pool) => [pool.subnet, pool.history()]),
    );
    try {
      replaceFile(this.historyPath, JSON.stringify({ version: FORMAT_VERSION, subnets }));
    } catch (error) {
      this.log.warn(`Cannot save the order of address reuse: ${errorMessage(error)}`);
    }
  }
}
