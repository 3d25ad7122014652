import { type ChildProcess, spawn } from "node:child_process";
import { existsSync, rmSync } from "node:fs";
import { waitFor } from "../../../src/host/wait.ts";
import { PATIENCE } from "../../cluster/harness/cluster.ts";
import { quoted } from "../../cluster/harness/run.ts";

/** One connection to a machine, shared by every command, since a handshake takes seconds under emulation. */
export class SshConnection {
  readonly #socket: string;
  readonly #common: readonly string[];
  #master: ChildProcess | undefined;

  constructor(address: string, key: string, socket: string) {
    this.#socket = socket;
    const options = ["BatchMode=yes", "StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "LogLevel=ERROR"];
    const settings = [...options, "ConnectTimeout=30"].flatMap((option) => ["-o", option]);
    this.#common = ["-F", "none", "-i", key, "-S", socket, ...settings, `root@${address}`];
  }

  async open(): Promise<void> {
    const connected = (): boolean => {
      if (this.#master?.exitCode !== null)
        this.#master = spawn("ssh", ["-M", "-N", ...this.#common], { stdio: "ignore" });
      return existsSync(this.#socket);
    };
    await waitFor("the machine to boot", connected, { ...PATIENCE, intervalMs: 500 });
  }

  close(): void {
    this.#master?.kill("SIGKILL");
    this.#master = undefined;
    rmSync(this.#socket, { force: true });
  }

  commandLine(command: readonly string[]): string[] {
    return ["ssh", ...this.#common, "--", command.map(quoted).join(" ")];
  }
}
