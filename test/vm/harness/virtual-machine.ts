import { type ChildProcess, execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { diskFolder } from "../../../scripts/vm/disk.ts";
import type { Kind } from "../../../scripts/vm/kinds.ts";
import { requireSandbox } from "../../../src/lab/sandbox.ts";
import type { Place } from "../../cluster/harness/cluster.ts";
import { attempt, type Outcome, quoted, type RunOptions, run } from "../../cluster/harness/run.ts";
import { SshConnection } from "./ssh.ts";

/**
 * A Debian machine under QEMU's software emulation, plugged into a cluster's underlay. It has the methods of the
 * cluster harness's `Machine`, so the same helpers work on both. Nothing of this machine is shared with it.
 */
export class VirtualMachine {
  readonly name: string;
  readonly address: string;
  readonly kind: Kind;
  /** Counts boots, including those that the machine asked for itself. */
  boots = 0;
  /** Takes an image archive on its input. */
  importCommand = "ctr --namespace=k8s.io images import -";
  readonly #place: Place;
  readonly #ssh: SshConnection;
  #qemu: ChildProcess | undefined;

  constructor(kind: Kind, place: Place) {
    requireSandbox();
    this.name = place.name;
    this.address = place.underlay.address(place.host);
    this.kind = kind;
    this.#place = place;
    this.#ssh = new SshConnection(this.address, join(diskFolder(kind), "key"), this.#file("ssh"));
    const backing = ["-F", "raw", "-b", join(diskFolder(kind), "disk")];
    execFileSync("qemu-img", ["create", "-q", "-f", "qcow2", ...backing, this.#file("disk")]);
  }

  /** Gives the output, and throws on failure. A string is a shell script. */
  exec(command: string | readonly string[], options: RunOptions = {}): Promise<string> {
    return run(this.enter(command), options);
  }

  attempt(command: string | readonly string[], options: RunOptions = {}): Promise<Outcome> {
    return attempt(this.enter(command), options);
  }

  /** The command line that runs `command` on the machine. */
  enter(command: string | readonly string[]): string[] {
    return this.#ssh.commandLine(typeof command === "string" ? ["sh", "-ec", command] : command);
  }

  writeFile(path: string, content: string | Uint8Array, mode = 0o644): void {
    const script = `install -D -m ${mode.toString(8)} /dev/stdin "$1.new" && mv "$1.new" "$1"`;
    const [program = "", ...args] = this.enter(["sh", "-c", script, "sh", path]);
    execFileSync(program, args, { input: content });
  }

  readFile(path: string): string {
    const [program = "", ...args] = this.enter(["cat", path]);
    return execFileSync(program, args, { encoding: "utf8", stdio: "pipe" });
  }

  /** A unit's journal over all boots. */
  log(unit: string): string {
    const [program = "", ...args] = this.enter(["journalctl", "--quiet", "--output=cat", `--unit=${unit}`]);
    return spawnSync(program, args, { encoding: "utf8", timeout: 60_000, maxBuffer: 2 ** 28 }).stdout;
  }

  /** What the kernel and systemd printed, over all boots. */
  console(): string {
    return readFileSync(this.#file("console"), "utf8");
  }

  /** Starts a program now and on every boot. It is restarted as kubeadm's unit restarts the kubelet. */
  async addUnit(unit: string, command: readonly string[]): Promise<void> {
    const lines = [
      ...["[Unit]", "StartLimitIntervalSec=0", "After=network.target containerd.service"],
      ...["[Service]", `ExecStart=${command.map(quoted).join(" ")}`, "Restart=always", "RestartSec=10"],
      ...["[Install]", "WantedBy=multi-user.target"],
    ];
    this.writeFile(`/etc/systemd/system/${unit}.service`, `${lines.join("\n")}\n`);
    await this.exec(`systemctl --quiet enable ${unit}; systemctl restart ${unit}`);
  }

  async removeUnit(unit: string): Promise<void> {
    await this.exec(`[ ! -e /etc/systemd/system/${unit}.service ] || systemctl --quiet disable --now ${unit}`);
  }

  async systemctl(verb: string, unit: string): Promise<void> {
    await this.exec(["systemctl", verb, unit]);
  }

  async boot(): Promise<void> {
    const { underlay, host } = this.#place;
    const { tap, mac } = await underlay.addTap(host);
    const folder = diskFolder(this.kind);
    const kernelArguments = [
      ...["root=/dev/vda", "console=ttyS0", "loglevel=4", "mitigations=off", "net.ifnames=0"],
      `systemd.hostname=${this.name}`,
      `ip=${this.address}::${underlay.address(1)}:255.255.255.0::eth0:none`,
    ];
    const args = [
      ...["-accel", "tcg,tb-size=1024", "-cpu", "Westmere", "-smp", "2", "-m", "3072"],
      ...["-nodefaults", "-display", "none", "-no-reboot"],
      ...["-chardev", `file,id=console,path=${this.#file("console")},append=on`, "-serial", "chardev:console"],
      ...["-kernel", join(folder, "kernel"), "-initrd", join(folder, "initrd"), "-append", kernelArguments.join(" ")],
      ...["-drive", `file=${this.#file("disk")},if=virtio`, "-device", "virtio-rng-pci"],
      ...["-nic", `tap,ifname=${tap},script=no,downscript=no,model=virtio-net-pci,mac=${mac}`],
    ];
    const qemu = spawn("qemu-system-x86_64", args, { stdio: ["ignore", "ignore", "inherit"] });
    this.#qemu = qemu;
    // With -no-reboot, QEMU exits when the machine reboots itself.
    qemu.on("exit", (status) => void (status === 0 && this.#qemu === qemu && this.reboot()));
    await this.#ssh.open().catch((error) => {
      throw new Error(`${error.message}\n${this.console().slice(-3000)}`);
    });
    this.boots++;
  }

  /** Cuts the power. What the machine has not flushed to its disk is lost. */
  async halt(): Promise<void> {
    const qemu = this.#qemu;
    this.#qemu = undefined;
    if (qemu?.kill("SIGKILL")) await once(qemu, "exit");
    this.#ssh.close();
    await this.#place.underlay.unplug(this.#place.host);
  }

  /** A power cut, and then a boot. For an orderly one, run `systemctl reboot` and wait for `boots` to grow. */
  async reboot(): Promise<void> {
    await this.halt();
    await this.boot();
  }

  #file(name: string): string {
    return join(this.#place.directory, `${this.name}.${name}`);
  }
}
