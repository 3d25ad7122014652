import type { PortState } from "./ovsdb/bridge.ts";

/**
 * Open vSwitch assigns these numbers only on request, so flows that are written ahead cannot match another program's
 * port.
 */
const FIRST_PORT = 32768;
const LAST_PORT = 65279;

/** Chooses the OpenFlow numbers of ports that do not exist yet. */
export class PortRequests {
  /** By port name. */
  readonly numbers = new Map<string, number>();
  private latest = LAST_PORT;

  /** Until the database has been read it chooses none, and Open vSwitch assigns one. */
  choose(name: string, ports: ReadonlyMap<string, PortState> | undefined): void {
    if (!ports) return;
    const taken = new Set([...ports.values(), ...this.numbers.values()]);
    // Round robin, so that a number is not requested while its previous port is still being removed.
    for (let left = LAST_PORT - FIRST_PORT + 1; left > 0; left--) {
      this.latest = this.latest === LAST_PORT ? FIRST_PORT : this.latest + 1;
      if (taken.has(this.latest)) continue;
      this.numbers.set(name, this.latest);
      return;
    }
  }
}
