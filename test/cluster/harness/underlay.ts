import { existsSync, writeFileSync } from "node:fs";
import { requireSandbox } from "../../../src/lab/sandbox.ts";
import { attempt, run } from "./run.ts";

const batch = (commands: readonly string[], prefix: readonly string[] = []): Promise<string> =>
  run([...prefix, "ip", "-batch", "-"], { input: `${commands.join("\n")}\n` });

/** The switch between machines: a bridge in the sandbox. The test itself is host 1, the machines' dead-end gateway. */
export class Underlay {
  readonly #number: number;
  readonly #bridge: string;

  private constructor(number: number) {
    this.#number = number;
    this.#bridge = `switch${number}`;
  }

  static async create(): Promise<Underlay> {
    requireSandbox();
    const filtering = "/proc/sys/net/bridge/bridge-nf-call-iptables";
    if (existsSync(filtering)) writeFileSync(filtering, "0");
    let refusal = "";
    for (let number = 0; number < 16; number++) {
      const underlay = new Underlay(number);
      const bridge = underlay.#bridge;
      const { status, stderr } = await attempt([
        "ip",
        "link",
        "add",
        bridge,
        "address",
        underlay.#mac(1),
        "type",
        "bridge",
      ]);
      refusal = stderr;
      if (status !== 0) continue;
      await batch(underlay.#configuration(1, bridge));
      return underlay;
    }
    throw new Error(`Cannot create a bridge: ${refusal}`);
  }

  address(host: number): string {
    return `10.77.${this.#number}.${host}`;
  }

  address6(host: number): string {
    return `fd77:${this.#number + 1}::${host}`;
  }

  async plugIn(host: number, pid: number): Promise<void> {
    const port = this.#port(host);
    await batch([
      `link add ${port} type veth peer name eth0 address ${this.#mac(host)} netns ${pid}`,
      `link set ${port} master ${this.#bridge} up`,
    ]);
    // A Service address needs some route before it can be translated.
    const routes = [`route add default via ${this.address(1)}`, `route add default via ${this.address6(1)}`];
    await batch(
      ["link set lo up", ...this.#configuration(host, "eth0"), ...routes],
      ["nsenter", `--target=${pid}`, "--net"],
    );
  }

  /** A port for a virtual machine, which configures its own end. */
  async addTap(host: number): Promise<{ tap: string; mac: string }> {
    const tap = this.#port(host);
    await batch([`tuntap add ${tap} mode tap`, `link set ${tap} master ${this.#bridge} up`]);
    return { tap, mac: this.#mac(host) };
  }

  async setConnected(host: number, connected: boolean): Promise<void> {
    await batch([`link set ${this.#port(host)} ${connected ? `master ${this.#bridge}` : "nomaster"}`]);
  }

  /** The kernel may already have removed the link along with its namespace. */
  async unplug(host: number): Promise<void> {
    await attempt(["ip", "link", "delete", this.#port(host)]);
  }

  async close(): Promise<void> {
    await batch([`link delete ${this.#bridge}`]);
  }

  #configuration(host: number, link: string): string[] {
    return [
      `address add ${this.address(host)}/24 dev ${link}`,
      `address add ${this.address6(host)}/64 dev ${link} nodad`,
      `link set ${link} up`,
    ];
  }

  #port(host: number): string {
    return `${this.#bridge}p${host}`;
  }

  #mac(host: number): string {
    return `02:77:00:00:${[this.#number, host].map((byte) => byte.toString(16).padStart(2, "0")).join(":")}`;
  }
}
