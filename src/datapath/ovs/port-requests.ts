import type { PortState } from "./ovsdb/bridge.ts";

/** Open vSwitch never gives out these numbers unasked, so no stranger's port can meet flows that were written ahead. */
const FIRST_PORT = 32768;
const LAST_PORT = 65279;

/** Chooses the OpenFlow numbers of ports that do not exist yet. */
export class PortRequests {
  /** By port name. */
  readonly numbers = new Map<string, number>();
  private latest = LAST_PORT;

  /** Without the database's word on what is taken it chooses none, and Open vSwitch will. */
  choose(name: string, ports: ReadonlyMap<string, PortState> | undefined): void {
    if (!ports) return;
    const taken = new Set([...ports.values(), ...this.numbers.values()]);
    // Round and round, so that a number is not asked for while its last port is still being removed.
    for (let left = LAST_PORT - FIRST_PORT + 1; left > 0; left--) {
      this.latest = this.latest === LAST_PORT ? FIRST_PORT : this.latest + 1;
      if (taken.has(this.latest)) continue;
      this.numbers.set(name, this.latest);
      return;
    }
  }
}
