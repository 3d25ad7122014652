import type { ChildProcess } from "node:child_process";
import { close } from "node:fs";
import { copyPacketSockets } from "../../kernel/packet-sockets.ts";

const REFRESH_MS = 5000;

/**
 * Lets a userspace ovs-vswitchd exit at once. It has a packet socket for each port, and whoever closes one last waits
 * for the kernel, some 16 ms each time. A new ovs-vswitchd cannot open tun0 until the old one has closed them all.
 * This process holds copies of the sockets, so it closes them last, after traffic flows again.
 */
export class PortSockets {
  private copies: readonly number[] = [];
  private vswitchd: ChildProcess | undefined;
  private timer: NodeJS.Timeout | undefined;

  /**
   * The old daemon's sockets stay open until the next refresh. If they were closed while a daemon is being started, the
   * forked process could be the last to hold them, and would do the waiting.
   */
  follow(vswitchd: ChildProcess): void {
    this.vswitchd = vswitchd;
    // The copies are refreshed all the time, since a crash leaves no chance to take them.
    this.timer ??= setInterval(() => this.refresh(), REFRESH_MS);
  }

  refresh(): void {
    const { pid, exitCode, signalCode } = this.vswitchd ?? {};
    if (pid !== undefined && exitCode === null && signalCode === null) this.replace(copyPacketSockets(pid));
  }

  release(): void {
    clearInterval(this.timer);
    [this.timer, this.vswitchd] = [undefined, undefined];
    this.replace([]);
  }

  private replace(copies: readonly number[]): void {
    // Closes them on pool threads. An error is ignored, since the descriptor is released anyway.
    for (const copy of this.copies) close(copy, () => undefined);
    this.copies = copies;
  }
}
