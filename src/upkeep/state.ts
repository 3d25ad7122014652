import { join } from "node:path";
import { z } from "zod";
import { readIfPresent, replaceFile } from "../host/files.ts";
import { errorMessage, UsageError } from "../model/errors.ts";
import { type BudgetLimit, budgetRefusal, spend } from "./budget.ts";

/** A file as it was or is to be, with its content in base64. Null: no such file. */
const snapshot = z
  .object({ content: z.string(), mode: z.int(), owner: z.object({ uid: z.int(), gid: z.int() }).optional() })
  .nullable();

const managedFile = z.object({
  path: z.string(),
  content: z.string(),
  mode: z.int().optional(),
  restart: z.string().optional(),
  reboot: z.boolean(),
});

const revision = z.object({ id: z.string(), healthTimeoutMs: z.number(), files: z.array(managedFile).readonly() });

const step = z.discriminatedUnion("kind", [
  z.object({ kind: z.enum(["drain", "write", "reboot", "validate", "verify", "uncordon"]) }),
  z.object({ kind: z.literal("restart"), unit: z.string() }),
]);

/** The journal of the one change in hand. It holds all that is needed to finish it or to undo it. */
const change = z.object({
  config: z.string(),
  revision,
  drift: z.boolean(),
  /** `target` is where `path` leads once symlinks are followed. */
  writes: z.array(z.object({ path: z.string(), target: z.string(), before: snapshot, after: snapshot })),
  /** By target: the originals of the files that this revision manages. */
  originals: z.record(z.string(), snapshot),
  units: z.array(z.string()),
  /** How the node was: with a kubelet that failed its check, that passed it, or that also renewed its Lease. */
  before: z.enum(["unwell", "well", "in-touch"]).optional(),
  /** Still to do. The first may have been begun, `attempts` times. */
  steps: z.array(step),
  attempts: z.int(),
  /** The restarts and reboots that undoing must repeat. */
  disturbed: z.array(step),
  /** The boot that a reboot was asked of. */
  bootId: z.string().optional(),
  /** Present once the change is being undone. */
  failure: z.string().optional(),
});

const spendings = z.array(z.object({ at: z.number(), unprompted: z.boolean() })).default([]);

const stateSchema = z.object({
  version: z.literal(1),
  applied: z.array(z.object({ config: z.string(), revision, originals: z.record(z.string(), snapshot) })).default([]),
  failed: z
    .array(
      z.object({ config: z.string(), revision: z.string(), reason: z.string(), alreadyUnwell: z.boolean().optional() }),
    )
    .default([]),
  /** Revisions whose drift has been put right by a reboot. */
  rebootedForDrift: z.array(z.string()).default([]),
  change: change.optional(),
  turn: z.string().optional(),
  restarts: spendings,
  imageRepairs: spendings,
  /** Kept from the removal of bad content until the image has been fetched again. */
  imageDamage: z.string().optional(),
  /** The last `holdfast resume` acted on, from the node and from the API. */
  resumed: z.object({ local: z.string().optional(), cluster: z.string().optional() }).default({}),
});

export type Snapshot = z.infer<typeof snapshot>;
export type Step = z.infer<typeof step>;
export type Change = z.infer<typeof change>;
export type State = Readonly<z.infer<typeof stateSchema>>;
export type Applied = State["applied"][number];

type Account = "restarts" | "imageRepairs";

/** All that upkeep remembers, in one file, so that any update is atomic. */
export class Store {
  private readonly path: string;
  private readonly limit: BudgetLimit;
  private current: State;

  constructor(directory: string, limit: BudgetLimit) {
    this.path = join(directory, "upkeep.json");
    this.limit = limit;
    try {
      this.current = stateSchema.parse(JSON.parse(String(readIfPresent(this.path) ?? '{"version":1}')));
    } catch (error) {
      const reason = error instanceof z.ZodError ? z.prettifyError(error) : errorMessage(error);
      throw new UsageError(
        `Cannot read ${this.path}: ${reason}\nIt holds the originals of managed files. Restore it, or move it away to forget them.`,
      );
    }
  }

  get state(): State {
    return this.current;
  }

  update(fields: Partial<State>): void {
    const next = { ...this.current, ...fields };
    replaceFile(this.path, JSON.stringify(next), { durable: true });
    this.current = next;
  }

  budgetRefusal(account: Account, count: number, unprompted: boolean): string | undefined {
    return budgetRefusal(this.current[account], this.limit, { at: Date.now(), count, unprompted });
  }

  /** Call before restarting. If upkeep is killed in between, budget is wasted, but no restart goes uncounted. */
  spend(account: Account, unprompted: boolean, fields: Partial<State> = {}): void {
    this.update({ ...fields, [account]: spend(this.current[account], this.limit, { at: Date.now(), unprompted }) });
  }
}
