import { existsSync } from "node:fs";
import type { Server, Socket } from "node:net";
import { decodeRequest, encodeAnswer, type WireAnswer, type WireRequest } from "../../cni/wire.ts";
import { listenLocally } from "../../host/local-socket.ts";
import { receiveDescriptor } from "../../kernel/passed-descriptor.ts";

const LONGEST_REQUEST = 5 << 20;
const SILENCE_MS = 10_000;

/** `undefined` closes the connection unanswered, and the caller asks again. */
export type RequestHandler = (request: WireRequest) => Promise<WireAnswer | undefined>;

/** The agent's socket, which the plugin, `status` and a successor all use. */
export class RequestServer {
  private server: Server | undefined;
  private readonly inFlight = new Set<Promise<void>>();

  constructor(
    private readonly path: string,
    private readonly handle: RequestHandler,
  ) {}

  /** Also brings back a socket file that was deleted. */
  async open(): Promise<void> {
    if (this.server && existsSync(this.path)) return;
    this.server?.close();
    this.server = await listenLocally(this.path, (socket) => void this.accept(socket));
  }

  /** Takes no new request, and resolves when those under way are answered. */
  async close(): Promise<void> {
    this.server?.close();
    this.server = undefined;
    await Promise.all(this.inFlight);
  }

  private async accept(socket: Socket): Promise<void> {
    // Closed once the call is answered, because an open namespace would outlive its pod.
    using namespace = await receiveDescriptor(socket, SILENCE_MS);
    const data = await readRequest(socket);
    const request = this.server && data !== undefined && decodeRequest(data);
    if (!request) {
      socket.destroy();
      return;
    }
    const work = this.handle({ ...request, netnsFd: namespace?.fd }).then((answer) => {
      socket.end(answer ? encodeAnswer(answer) : "");
      this.inFlight.delete(work);
    });
    this.inFlight.add(work);
    await work;
  }
}

/** Gives `undefined` if the caller goes away, falls silent or sends too much. */
function readRequest(socket: Socket): Promise<string | undefined> {
  return new Promise((resolve) => {
    let data = "";
    socket.setEncoding("utf8").setTimeout(SILENCE_MS, () => socket.destroy());
    socket.on("data", (piece: string) => {
      data += piece;
      if (data.length > LONGEST_REQUEST) socket.destroy();
    });
    socket.on("end", () => {
      socket.setTimeout(0);
      resolve(data);
    });
    socket.on("close", () => resolve(undefined));
    socket.resume();
  });
}
