import type { Socket } from "node:net";
import { connectSocket, Requests } from "../requests.ts";
import { JsonSplitter } from "./json-splitter.ts";

const DATABASE = "Open_vSwitch";

const COLUMNS = {
  Open_vSwitch: ["bridges"],
  Bridge: ["name", "ports", "fail_mode", "datapath_type", "external_ids"],
  Port: ["name", "interfaces"],
  Interface: ["name", "type", "ofport", "error", "mac", "mtu_request"],
  QoS: ["type"],
} as const;

export type TableName = keyof typeof COLUMNS;
export type Row = Readonly<Record<string, unknown>>;
/** Rows by UUID. */
export type Tables = Record<TableName, Map<string, Row>>;
export type Operation = Readonly<Record<string, unknown>>;

type Updates = Partial<Record<TableName, Record<string, { new?: Row }>>>;

interface Message {
  readonly id: unknown;
  readonly method?: string;
  readonly params?: unknown[];
  readonly result?: unknown;
  readonly error?: unknown;
}

export interface OvsdbEvents {
  changed(): void;
  closed(): void;
}

/** One JSON-RPC session with ovsdb-server (RFC 7047), and a live copy of the columns that we use. */
export class OvsdbClient {
  readonly tables: Tables = {
    Open_vSwitch: new Map(),
    Bridge: new Map(),
    Port: new Map(),
    Interface: new Map(),
    QoS: new Map(),
  };
  private readonly requests: Requests<unknown>;

  private constructor(
    private readonly socket: Socket,
    private readonly events: OvsdbEvents,
  ) {
    this.requests = new Requests(socket, "ovsdb-server");
    const splitter = new JsonSplitter();
    socket.setEncoding("utf8").on("close", events.closed);
    socket.on("data", (chunk: string) => {
      try {
        for (const text of splitter.push(chunk)) this.handle(JSON.parse(text) as Message);
      } catch {
        socket.destroy();
      }
    });
  }

  static async open(path: string, events: OvsdbEvents): Promise<OvsdbClient> {
    const client = new OvsdbClient(await connectSocket(path), events);
    const wanted = Object.fromEntries(Object.entries(COLUMNS).map(([table, columns]) => [table, { columns }]));
    try {
      await client.call("monitor", [DATABASE, null, wanted]);
    } catch (error) {
      client.close();
      throw error;
    }
    return client;
  }

  /** `tables` shows the result by the time this returns. */
  async transact(operations: readonly Operation[]): Promise<void> {
    const results = (await this.call("transact", [DATABASE, ...operations])) as (Row | null)[];
    const failure = results.find((result) => result?.error);
    if (failure) throw new Error(`ovsdb-server refused a change: ${failure.error}: ${failure.details ?? ""}`);
  }

  close(): void {
    this.socket.destroy();
  }

  private call(method: string, params: readonly unknown[]): Promise<unknown> {
    return this.requests.send((id) => JSON.stringify({ id, method, params }));
  }

  private handle({ id, method, params = [], result, error }: Message): void {
    const FIRST_REQUEST = 1;
    if (method === "echo") {
      this.socket.write(JSON.stringify({ id, result: params, error: null }));
    } else if (method === "update") {
      this.absorb(params[1] as Updates);
      this.events.changed();
    } else if (typeof id === "number" && error) {
      this.requests.reject(id, new Error(`ovsdb-server refused a request: ${JSON.stringify(error)}`));
    } else if (typeof id === "number") {
      // The snapshot is applied in the callback. After an await it could overwrite an update from the same chunk.
      if (id === FIRST_REQUEST) this.absorb(result as Updates);
      this.requests.resolve(id, result);
    }
  }

  private absorb(updates: Updates): void {
    for (const [table, rows] of Object.entries(this.tables)) {
      for (const [uuid, { new: row }] of Object.entries(updates[table as TableName] ?? {})) {
        if (row) rows.set(uuid, row);
        else rows.delete(uuid);
      }
    }
  }
}

/** A column as a list: OVSDB writes a set of one as the bare value, and a reference as a pair. */
export function valuesOf(column: unknown): unknown[] {
  const values: unknown[] = Array.isArray(column) && column[0] !== "uuid" ? column[1] : [column];
  return values.map((value) => (Array.isArray(value) && value[0] === "uuid" ? value[1] : value));
}
