/** What `check` asks of a client pod, and how the answer comes back. */

export const OPEN_PORT = 8080;
/** Servers listen here too, and the NetworkPolicy leaves it closed. */
export const CLOSED_PORT = 8081;

export interface Probe {
  /**
   * `connect`: a server's greeting arrives over TCP. `full-size`: a UDP packet as large as the pod's MTU is echoed.
   * `host`: the address answers at all, even with a refusal. `denied`: a connection gets no greeting.
   */
  readonly kind: "connect" | "full-size" | "host" | "denied";
  readonly address: string;
  readonly port: number;
}

/**
 * Results travel in the pod's termination message, which holds 4 KiB and needs no route from the API server to a node.
 */
export function encodeResults(passed: readonly boolean[]): string {
  return `results:${passed.map(Number).join("")}`;
}

export function decodeResults(message: string, count: number): boolean[] | undefined {
  const digits = /^results:([01]*)$/.exec(message.trim())?.[1];
  return digits?.length === count ? [...digits].map((digit) => digit === "1") : undefined;
}

/** A client tests its own node and this many others at most, so that the work grows with the cluster and no faster. */
const MAX_PEERS = 16;

/** Every node, or in a large cluster evenly spaced ones. Either way each node is tested from as many as it tests. */
export function peersOf<T>(nodes: readonly T[], index: number): T[] {
  const count = Math.min(nodes.length, MAX_PEERS + 1);
  const offsets = Array.from({ length: count }, (_, step) => Math.floor((step * nodes.length) / count));
  return offsets.map((offset) => nodes[(index + offset) % nodes.length] as T);
}
