import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { KUBERNETES_BIN } from "../../../scripts/kubernetes-programs.ts";
import type { ClusterCgroups } from "../../../scripts/test-cgroups.ts";
import { replaceFile } from "../../../src/host/files.ts";
import { attempt, type Outcome, quoted, type RunOptions, run } from "./run.ts";
import type { Underlay } from "./underlay.ts";

const HERE = dirname(fileURLToPath(import.meta.url));
const ENVIRONMENT = {
  PATH: `/usr/local/sbin:${KUBERNETES_BIN}:/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/bin`,
  HOME: "/var/lib",
  ETCD_UNSUPPORTED_ARCH: process.arch,
};
const REBOOT_STATUS = 42;

/**
 * A pretend machine: its own network, processes, /run, and lasting /etc, /opt, /usr/lib/cni, /var/lib and /var/log.
 * The rest of the filesystem is the real machine's, so write nowhere else.
 */
export class Machine {
  readonly name: string;
  readonly address: string;
  readonly address6: string;
  /** Counts boots, including those that the machine asked for itself with `systemctl reboot`. */
  boots = 0;
  /** Runs on every boot, before the units start. */
  readonly bootSteps: (() => Promise<unknown>)[] = [];
  /** Takes an image archive on its input. */
  readonly importCommand = "ctr --namespace=k8s.io images import -";
  readonly #host: number;
  readonly #disk: string;
  readonly #underlay: Underlay;
  readonly #cgroups: ClusterCgroups;
  readonly #units = new Set<string>();
  #launcher: ChildProcess | undefined;
  #initPid: number | undefined;

  constructor(name: string, host: number, directory: string, underlay: Underlay, cgroups: ClusterCgroups) {
    this.name = name;
    this.address = underlay.address(host);
    this.address6 = underlay.address6(host);
    this.#host = host;
    this.#disk = join(directory, name);
    this.#underlay = underlay;
    this.#cgroups = cgroups;
    mkdirSync(join(this.#disk, "sbin"), { recursive: true });
    copyFileSync(join(HERE, "systemctl"), join(this.#disk, "sbin", "systemctl"));
    writeFileSync(join(this.#disk, "cgroup-mounts"), cgroups.mounts);
  }

  /** The pid of its init, as the test sees it. */
  get pid(): number {
    if (this.#initPid === undefined) throw new Error(`${this.name} is not running`);
    return this.#initPid;
  }

  /** Where the test finds a file of the running machine. */
  path(inside: string): string {
    return join(`/proc/${this.pid}/root`, inside);
  }

  writeFile(inside: string, content: string | Uint8Array, mode = 0o644): void {
    mkdirSync(dirname(this.path(inside)), { recursive: true });
    replaceFile(this.path(inside), content, { mode });
  }

  readFile(inside: string): string {
    return readFileSync(this.path(inside), "utf8");
  }

  /** A unit's output over all boots. */
  log(unit: string): string {
    const path = join(this.#disk, "log", `${unit}.log`);
    return existsSync(path) ? readFileSync(path, "utf8") : "";
  }

  /** The command line that runs `command` on the machine. */
  enter(command: readonly string[]): string[] {
    return ["nsenter", `--target=${this.pid}`, "--mount", "--net", "--pid", "--uts", "--ipc", "--", ...command];
  }

  /** Gives the output, and throws on failure. A string is a shell script. */
  exec(command: string | readonly string[], options: RunOptions = {}): Promise<string> {
    return run(...this.#invocation(command, options));
  }

  attempt(command: string | readonly string[], options: RunOptions = {}): Promise<Outcome> {
    return attempt(...this.#invocation(command, options));
  }

  /** Starts a program now and on every boot, and again a second after it exits. Replaces a unit of the same name. */
  async addUnit(unit: string, command: readonly string[]): Promise<void> {
    this.writeFile(`/etc/units/${unit}`, `exec ${command.map(quoted).join(" ")}\n`);
    this.#units.add(unit);
    await this.systemctl("restart", unit);
  }

  async removeUnit(unit: string): Promise<void> {
    if (!this.#units.delete(unit)) return;
    await this.systemctl("stop", unit);
    rmSync(this.path(`/etc/units/${unit}`));
  }

  /** After `kill`, which is SIGKILL, the unit comes back by itself. */
  async systemctl(verb: "start" | "stop" | "restart" | "kill", unit: string): Promise<void> {
    await this.exec(["systemctl", verb, unit]);
  }

  /** Pulls or restores the cable at the switch: frames vanish, and the machine sees no change of carrier. */
  setConnected(connected: boolean): Promise<void> {
    return this.#underlay.setConnected(this.#host, connected);
  }

  async boot(): Promise<void> {
    const namespaces = ["--mount", "--uts", "--ipc", "--pid", "--cgroup", "--net", "--fork", "--kill-child"];
    const init = ["unshare", ...namespaces, "bash", join(HERE, "init.sh"), this.#disk, this.name];
    // The shell waits to be moved, since a cgroup namespace is rooted where its maker stands.
    const launcher = spawn("sh", ["-c", 'read -r _ && exec "$@"', "sh", ...init], { env: ENVIRONMENT });
    this.#launcher = launcher;
    const complaints: string[] = [];
    launcher.stderr.setEncoding("utf8").on("data", (text) => complaints.push(text));
    launcher.on("exit", (status) => void (status === REBOOT_STATUS && this.reboot()));
    this.#cgroups.join(this.name, Number(launcher.pid));
    launcher.stdin.write("\n");
    const lines = createInterface({ input: launcher.stdout })[Symbol.asyncIterator]();
    const pid = Number((await lines.next()).value);
    if ((await lines.next()).value !== "up") throw new Error(`${this.name} did not boot: ${complaints.join("")}`);
    this.#initPid = pid;
    await this.#underlay.plugIn(this.#host, pid);
    for (const step of this.bootSteps) await step();
    for (const unit of this.#units) await this.systemctl("start", unit);
    this.boots++;
  }

  /** Cuts the power: every process dies at once, and nothing is torn down. */
  async halt(): Promise<void> {
    const launcher = this.#launcher;
    const pid = this.#initPid;
    this.#launcher = this.#initPid = undefined;
    if (!launcher) return;
    if (launcher.exitCode === null && launcher.signalCode === null) {
      if (pid === undefined) launcher.kill("SIGKILL");
      else process.kill(pid, "SIGKILL");
      await once(launcher, "exit");
    }
    await this.#underlay.unplug(this.#host);
    await this.#cgroups.remove(this.name);
  }

  async reboot(): Promise<void> {
    await this.halt();
    await this.boot();
  }

  #invocation(command: string | readonly string[], options: RunOptions): [string[], RunOptions] {
    const words = typeof command === "string" ? ["sh", "-ec", command] : command;
    return [this.enter(words), { ...options, env: { ...ENVIRONMENT, ...options.env } }];
  }
}
