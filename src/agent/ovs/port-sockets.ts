import type { ChildProcess } from "node:child_process";
import { close } from "node:fs";
import { copyPacketSockets } from "../../kernel/packet-sockets.ts";

const REFRESH_MS = 5000;

/**
 * Lets a userspace ovs-vswitchd exit at once. It has a packet socket for each port, and whoever closes one last waits
 * for the kernel, some 16 ms each time. A new ovs-vswitchd cannot open tun0 until the old one is through with them all.
 * With copies held here, that wait is ours, and passes while traffic flows again.
 */
export class PortSockets {
  private copies: readonly number[] = [];
  private vswitchd: ChildProcess | undefined;
  private timer: NodeJS.Timeout | undefined;

  /**
   * The last one's sockets stay open until the next refresh. Were they closed while a daemon is being started, the
   * forked process could be the last to hold them, and would do the waiting.
   */
  follow(vswitchd: ChildProcess): void {
    this.vswitchd = vswitchd;
    // A crash gives no warning, so the copies are always at hand.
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
    // On pool threads. The descriptor is gone whatever the result.
    for (const copy of this.copies) close(copy, () => undefined);
    this.copies = copies;
  }
}
