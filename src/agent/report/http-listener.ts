import { createServer, type RequestListener, type Server } from "node:http";
import type { Problem } from "../../model/causes/index.ts";
import { errorCode, errorMessage } from "../../model/errors.ts";

const RETRY_MS = 200;

/** An HTTP port on every address of the node. While another process holds it, it keeps trying. */
export class HttpListener {
  private server: Server | undefined;
  private retry: NodeJS.Timeout | undefined;
  private failure: string | undefined;

  constructor(
    private readonly port: number,
    /** What the port is for, such as "metrics". */
    private readonly purpose: string,
    private readonly handler: RequestListener,
  ) {}

  setActive(active: boolean): void {
    if (active === (this.server !== undefined)) return;
    clearTimeout(this.retry);
    this.failure = undefined;
    this.server?.close().closeAllConnections();
    this.server = active ? this.open() : undefined;
  }

  problems(): Problem[] {
    if (!this.failure) return [];
    return [{ cause: "port-in-use", detail: `Cannot serve ${this.purpose} on TCP port ${this.port}: ${this.failure}` }];
  }

  private open(): Server {
    const server = createServer({ headersTimeout: 5000, requestTimeout: 10_000 }, this.handler);
    server.maxConnections = 256;
    server.on("listening", () => {
      this.failure = undefined;
    });
    server.on("error", (error) => {
      if (server.listening || server !== this.server) return;
      this.failure = errorCode(error) === "EADDRINUSE" ? "another process holds it" : errorMessage(error);
      this.retry = setTimeout(() => server.listen(this.port), RETRY_MS);
    });
    return server.listen(this.port);
  }
}
