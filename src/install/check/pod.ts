/** What runs inside the pods that `check` creates. */
import { createSocket } from "node:dgram";
import { readFileSync, writeFileSync } from "node:fs";
import { connect, createServer, isIPv6 } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { errorCode } from "../../model/errors.ts";
import { CLOSED_PORT, encodeResults, OPEN_PORT, type Probe } from "./plan.ts";

const ATTEMPT_MS = 1500;
/** Servers, Service rules and policy may all be a moment younger than the client. */
const PATIENCE_MS = 8000;

export function serve(): void {
  process.on("SIGTERM", () => process.exit(0));
  const greet = (port: number, then?: () => void): void =>
    void createServer((socket) => socket.on("error", () => socket.destroy()).end("holdfast\n")).listen(port, then);
  // The closed port listens first, so if the open port answers and the closed one does not, policy is the only possible
  // reason.
  greet(CLOSED_PORT, () => greet(OPEN_PORT));
  for (const type of ["udp4", "udp6"] as const) {
    const socket = createSocket({ type, ipv6Only: type === "udp6" });
    socket.on("message", (packet, from) => socket.send(packet, from.port, from.address, () => undefined));
    // A kernel may have no IPv6.
    socket.on("error", () => socket.close()).bind(OPEN_PORT);
  }
}

export async function runProbes(probes: readonly Probe[]): Promise<void> {
  // Denials come last, once the servers have had their time to start.
  const allowed = await Promise.all(probes.map((probe) => probe.kind === "denied" || persist(probe)));
  const passed = await Promise.all(
    probes.map((probe, index) => (probe.kind === "denied" ? persist(probe) : allowed[index])),
  );
  writeFileSync("/dev/termination-log", encodeResults(passed.map(Boolean)));
}

async function persist(probe: Probe): Promise<boolean> {
  const deadline = performance.now() + PATIENCE_MS;
  while (!(await attempt(probe))) {
    if (performance.now() > deadline) return false;
    await sleep(200);
  }
  return true;
}

async function attempt(probe: Probe): Promise<boolean> {
  switch (probe.kind) {
    case "connect":
      return (await dial(probe)) === "greeted";
    case "denied":
      return (await dial(probe)) !== "greeted";
    case "host":
      return (await dial(probe)) !== "silent";
    case "full-size":
      return echo(probe);
  }
}

function dial({ kind, address, port }: Probe): Promise<"greeted" | "answered" | "silent"> {
  const socket = connect({ host: address, port, timeout: ATTEMPT_MS });
  return new Promise<"greeted" | "answered" | "silent">((resolve) => {
    socket.on("connect", () => kind === "host" && resolve("answered"));
    socket.on("data", () => resolve("greeted"));
    socket.on("end", () => resolve("answered"));
    socket.on("timeout", () => resolve("silent"));
    socket.on("error", (error) => resolve(errorCode(error) === "ECONNREFUSED" ? "answered" : "silent"));
  }).finally(() => socket.destroy());
}

/** UDP, because offloads let oversized TCP segments through virtual links that would drop a real packet. */
function echo({ address, port }: Probe): Promise<boolean> {
  const size = Number(readFileSync("/sys/class/net/eth0/mtu", "utf8")) - (isIPv6(address) ? 48 : 28);
  const socket = createSocket(isIPv6(address) ? "udp6" : "udp4");
  return new Promise<boolean>((resolve) => {
    setTimeout(resolve, ATTEMPT_MS, false).unref();
    socket.on("message", (packet) => resolve(packet.length === size)).on("error", () => resolve(false));
    socket.send(Buffer.alloc(size), port, address);
  }).finally(() => socket.close());
}
