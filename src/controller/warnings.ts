import { randomBytes } from "node:crypto";
import type { Resource } from "../cluster/source.ts";
import { errorMessage } from "../model/errors.ts";
import type { JobContext } from "./job.ts";

export interface Warning {
  readonly resource: Pick<Resource<unknown>, "apiVersion" | "kind">;
  readonly namespace?: string | undefined;
  readonly name: string;
  /** `kubectl describe` finds an object's events by this. */
  readonly uid: string;
  readonly reason: string;
  readonly message: string;
}

/** The API server forgets an event after an hour, so one that is still true is sent again before then. */
const REPEAT_MS = 30 * 60_000;

/** Warning events about any object. Raising one that was sent lately does nothing. */
export class Warnings {
  private readonly context: Pick<JobContext, "client" | "log">;
  private readonly sent = new Set<string>();

  constructor(context: Pick<JobContext, "client" | "log">) {
    this.context = context;
  }

  raise({ resource: { apiVersion, kind }, namespace, name, uid, reason, message }: Warning): void {
    const { client, log } = this.context;
    const key = `${uid} ${message}`;
    if (this.sent.has(key)) return;
    this.sent.add(key);
    setTimeout(() => this.sent.delete(key), REPEAT_MS).unref();
    log.warn(message);
    const now = new Date().toISOString();
    const event = {
      metadata: { name: `holdfast.${randomBytes(8).toString("hex")}` },
      involvedObject: { apiVersion, kind, namespace, name, uid },
      type: "Warning",
      reason,
      message: message.slice(0, 1024),
      source: { component: "holdfast-controller" },
      firstTimestamp: now,
      lastTimestamp: now,
      count: 1,
    };
    client.create(`/api/v1/namespaces/${namespace ?? "default"}/events`, event).catch((error) => {
      this.sent.delete(key);
      log.warn(`Cannot record an event: ${errorMessage(error)}`);
    });
  }
}
