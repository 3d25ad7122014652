import { connect, type IncomingHttpHeaders } from "node:http2";
import { createConnection } from "node:net";
import { unescape as unescapeText } from "node:querystring";
import protobuf from "protobufjs";
import { errorMessage } from "../../model/errors.ts";

export const NOT_FOUND = 5;
export const ALREADY_EXISTS = 6;
const UNAVAILABLE = 14;

/** The server answered, with an error. Failing to reach it gives a plain Error. */
export class GrpcError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** For `catch`: turns one status into `undefined`. */
export function ignoring(status: number): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof GrpcError && error.status === status) return undefined;
    throw error;
  };
}

export interface Call {
  /** `package.Service/Method`. */
  readonly method: string;
  /** The names of its two messages in the schema. */
  readonly types: readonly [request: string, response: string];
  readonly timeoutMs?: number;
}

/** gRPC over a Unix socket. Each call connects afresh, so a runtime's restart leaves nothing stale. */
export class GrpcClient {
  private readonly socket: string;
  private readonly schema: protobuf.Root;
  private readonly headers: Readonly<Record<string, string>>;

  constructor(socket: string, schema: string, headers: Readonly<Record<string, string>> = {}) {
    this.socket = socket;
    this.schema = protobuf.parse(`syntax = "proto3"; message Empty {} ${schema}`).root;
    this.headers = headers;
  }

  async call<Response>(call: Call, request: object): Promise<Response> {
    let response: Response | undefined;
    await this.stream<Response>(call, request, (message) => {
      response = message;
    });
    if (response === undefined) throw new Error(`${call.method} gave no answer`);
    return response;
  }

  async stream<Response>(call: Call, request: object, receive: (message: Response) => void): Promise<void> {
    const { method, types, timeoutMs = 30_000 } = call;
    const [requestType, responseType] = [this.schema.lookupType(types[0]), this.schema.lookupType(types[1])];
    const body = requestType.encode(requestType.fromObject(request)).finish();
    const prefix = Buffer.alloc(5);
    prefix.writeUInt32BE(body.length, 1);

    const session = connect("http://localhost", { createConnection: () => createConnection(this.socket) });
    // The stream gets the same error.
    session.on("error", () => {});
    const signal = AbortSignal.timeout(timeoutMs);
    const outcome: IncomingHttpHeaders = {};
    try {
      const headers = { ":method": "POST", ":path": `/${method}`, "content-type": "application/grpc", te: "trailers" };
      const stream = session.request({ ...headers, ...this.headers }, { signal });
      for (const event of ["response", "trailers"])
        stream.on(event, (fields: object) => Object.assign(outcome, fields));
      stream.end(Buffer.concat([prefix, body]));
      let pending = Buffer.alloc(0);
      for await (const chunk of stream) {
        pending = Buffer.concat([pending, chunk as Buffer]);
        while (pending.length >= 5 && pending.length >= 5 + pending.readUInt32BE(1)) {
          const end = 5 + pending.readUInt32BE(1);
          receive(responseType.toObject(responseType.decode(pending.subarray(5, end)), { defaults: true }) as Response);
          pending = pending.subarray(end);
        }
      }
    } catch (error) {
      const cause = error instanceof Error && error.cause instanceof Error ? error.cause : error;
      const reason = signal.aborted ? `no answer in ${timeoutMs / 1000} s` : errorMessage(cause);
      throw new Error(`${this.socket} does not answer (${reason})`);
    } finally {
      session.destroy();
    }
    const status = Number(outcome["grpc-status"] ?? UNAVAILABLE);
    if (status !== 0) throw new GrpcError(status, unescapeText(String(outcome["grpc-message"] ?? `${method} failed`)));
  }
}
