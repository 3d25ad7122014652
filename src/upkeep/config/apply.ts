import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "../../host/log.ts";
import { errorMessage } from "../../model/errors.ts";
import type { Machine } from "../machine.ts";
import type { Change, Step, Store } from "../state.ts";
import type { Coordinator } from "./coordinator.ts";
import type { Disk } from "./disk.ts";
import { afterChange, sameContent } from "./plan.ts";

export interface ApplierParts {
  readonly store: Store;
  readonly disk: Disk;
  readonly machine: Machine;
  readonly coordinator: Pick<Coordinator, "drain" | "uncordon" | "isReady" | "readHeartbeat">;
  readonly log: Logger;
}

/** A step that cannot end yet says what it waits for, and is run again on the next pass. */
type Waiting = string | undefined;

/** Even a rollback must not loop, as it would if restarting the unit killed upkeep. */
const UNDO_ATTEMPTS = 3;
const REBOOT_TIMEOUT_MS = 15 * 60_000;
/** A kubelet renews its Lease every 10 s, however short the health timeout is. */
const HEARTBEAT_TIMEOUT_MS = 25_000;
const HEARTBEAT_POLL_MS = 500;
const FAILURES_KEPT = 10;
const REASON_LENGTH = 800;

/**
 * Carries out the journalled change. Every step can be repeated, and is removed from the journal only once it is done.
 */
export class Applier {
  private readonly parts: ApplierParts;
  private rebootAskedAt: number | undefined;
  private logged: Step | undefined;

  constructor(parts: ApplierParts) {
    this.parts = parts;
  }

  /** The node's health before a change. Verification afterwards demands no more than this. */
  async examine(): Promise<Change["before"]> {
    const { machine, coordinator } = this.parts;
    if (await machine.kubeletFault()) return "unwell";
    return coordinator.isReady() && (await coordinator.readHeartbeat().catch(() => undefined)) ? "in-touch" : "well";
  }

  /** Takes one step. */
  async advance(change: Change): Promise<Waiting> {
    const { store, log } = this.parts;
    const [step, ...steps] = change.steps;
    if (!step) return void this.finish(change);
    const fields = { config: change.config, step: step.kind, undo: change.failure !== undefined };
    if (step !== this.logged) log.info(fields, describeStep(step));
    this.logged = step;
    let waiting: Waiting;
    try {
      waiting = await this.take(step, change);
    } catch (error) {
      return void this.fail(store.state.change ?? change, errorMessage(error));
    }
    if (waiting !== undefined) return waiting;
    store.update({ change: { ...(store.state.change ?? change), steps, attempts: 0, bootId: undefined } });
    return undefined;
  }

  private async take(step: Step, change: Change): Promise<Waiting> {
    const { coordinator, machine } = this.parts;
    // If the API server is away, drain and uncordon wait. They do not fail the change.
    switch (step.kind) {
      case "drain":
        return coordinator.drain().catch(errorMessage);
      case "uncordon":
        return coordinator.uncordon().then(() => undefined, errorMessage);
      case "write":
        return void (await this.write(change));
      case "restart":
        this.charge(change, step, {
          disturbed: change.attempts === 0 ? [...change.disturbed, step] : change.disturbed,
        });
        return void (await machine.restart(step.unit));
      case "reboot":
        return this.reboot(change, step);
      case "validate":
        return void this.validate(change);
      case "verify":
        return void (await this.verify(change));
    }
  }

  private async write({ writes, failure }: Change): Promise<void> {
    const errors: string[] = [];
    for (const { target, before, after } of writes) {
      try {
        this.parts.disk.write(target, failure === undefined ? after : before);
      } catch (error) {
        // One file that cannot be put back must not keep the others from it.
        if (failure === undefined) throw error;
        errors.push(errorMessage(error));
      }
    }
    if (writes.some(({ path }) => path.includes("/systemd/system"))) await this.parts.machine.reloadUnits();
    if (errors.length > 0) throw new Error(errors.join("; "));
  }

  /** The first attempt was budgeted for before the change began. */
  private charge(change: Change, step: Step, fields: Partial<Change>): void {
    const { store } = this.parts;
    const undoing = change.failure !== undefined;
    const exhausted = undoing ? change.attempts >= UNDO_ATTEMPTS : store.budgetRefusal("restarts", 1, change.drift);
    if (change.attempts > 0 && exhausted) {
      throw new Error(`upkeep was stopped ${change.attempts} times while ${describeStep(step).toLowerCase()}`);
    }
    store.spend("restarts", change.drift, { change: { ...change, ...fields, attempts: change.attempts + 1 } });
  }

  private async reboot(change: Change, step: Step): Promise<Waiting> {
    const { machine, store } = this.parts;
    const bootId = machine.bootId();
    if (change.bootId !== undefined && change.bootId !== bootId) {
      this.rebootAskedAt = undefined;
      return void store.update({ change: { ...change, disturbed: [step] } });
    }
    if (change.attempts === 0 || this.rebootAskedAt === undefined) {
      this.charge(change, step, { bootId });
      this.rebootAskedAt = performance.now();
      // A shutdown that is under way can kill systemctl before it reports success.
      await machine.reboot().catch(async (error: unknown) => {
        await sleep(Math.min(change.revision.healthTimeoutMs, 30_000));
        throw error;
      });
    } else if (performance.now() - this.rebootAskedAt > REBOOT_TIMEOUT_MS) {
      throw new Error("the node did not reboot within 15 minutes of being asked");
    }
    return "waiting for the node to go down";
  }

  private validate({ writes }: Change): void {
    for (const { path, target, after } of writes) {
      const found = this.parts.disk.read(target);
      if (!sameContent(path, found, after) || found?.mode !== after?.mode) {
        throw new Error(`${path} did not survive the reboot: something else rewrites it at boot`);
      }
    }
  }

  private async verify(change: Change): Promise<void> {
    const read = this.parts.coordinator.readHeartbeat;
    const first = change.before === "in-touch" && (await read().catch(() => undefined));
    await this.awaitHealth(change);
    if (first !== false) await this.awaitHeartbeat(first, change.revision.healthTimeoutMs);
  }

  /** A kubelet that cannot reach the API passes its own check, and its Node stays Ready for most of a minute. */
  private async awaitHeartbeat(first: string | undefined, healthTimeoutMs: number): Promise<void> {
    const timeoutMs = Math.max(healthTimeoutMs, HEARTBEAT_TIMEOUT_MS);
    let [known, fault] = [first, ""];
    for (const deadline = performance.now() + timeoutMs; performance.now() < deadline; await sleep(HEARTBEAT_POLL_MS)) {
      try {
        const latest = await this.parts.coordinator.readHeartbeat();
        known ??= latest;
        if (latest !== known) return;
        fault = "the kubelet no longer renews its Lease";
      } catch (error) {
        fault = errorMessage(error);
      }
    }
    throw new Error(`not in touch with the API server after ${timeoutMs / 1000} s: ${fault}`);
  }

  /** A kubelet can answer its health check and then exit, so health has to last a little. */
  private async awaitHealth({ units, revision: { healthTimeoutMs } }: Change): Promise<void> {
    const settleMs = Math.min(healthTimeoutMs / 10, 5000);
    const deadline = performance.now() + healthTimeoutMs;
    let healthySince: number | undefined;
    for (;;) {
      const fault = await this.fault(units);
      const now = performance.now();
      healthySince = fault === undefined ? (healthySince ?? now) : undefined;
      if (healthySince !== undefined && now - healthySince >= settleMs) return;
      if (fault !== undefined && now > deadline)
        throw new Error(`not healthy after ${healthTimeoutMs / 1000} s: ${fault}`);
      await sleep(settleMs / 10);
    }
  }

  private async fault(units: readonly string[]): Promise<string | undefined> {
    for (const unit of units) {
      const state = await this.parts.machine.unitState(unit);
      if (state !== "active") return `${unit} is ${state}`;
    }
    return this.parts.machine.kubeletFault();
  }

  private fail(change: Change, reason: string): void {
    const { store, log } = this.parts;
    log.warn({ config: change.config }, `${change.failure === undefined ? "Undoing" : "While undoing"}: ${reason}`);
    const fresh = { ...change, attempts: 0, bootId: undefined };
    if (change.failure !== undefined) {
      const failure = `${change.failure}; while undoing: ${reason}`;
      store.update({ change: { ...fresh, failure, steps: change.steps.slice(1) } });
      return;
    }
    const check: Step[] = change.disturbed.length > 0 ? [{ kind: "verify" }] : [];
    const uncordon = change.steps.filter(({ kind }) => kind === "uncordon");
    const steps: Step[] = [{ kind: "write" }, ...change.disturbed, ...check, ...uncordon];
    store.update({ change: { ...fresh, failure: reason, steps } });
  }

  private finish(change: Change): void {
    const { store, log } = this.parts;
    const { config, revision, failure } = change;
    const { applied, failed, rebootedForDrift } = store.state;
    const rebooted = change.drift && change.disturbed.some(({ kind }) => kind === "reboot");
    const entry = { config, revision: revision.id, ...(change.before === "unwell" && { alreadyUnwell: true }) };
    const outcome =
      failure === undefined
        ? {
            applied: afterChange(applied, change),
            rebootedForDrift: [...rebootedForDrift, ...(rebooted ? [revision.id] : [])],
          }
        : { failed: [...failed, { ...entry, reason: failure.slice(0, REASON_LENGTH) }].slice(-FAILURES_KEPT) };
    log.info({ config, revision: revision.id }, `The change is ${failure === undefined ? "complete" : "undone"}`);
    store.update({ ...outcome, change: undefined });
  }
}

export function describeStep(step: Step): string {
  if (step.kind === "restart") return `Restarting ${step.unit}`;
  return {
    drain: "Draining the node",
    write: "Writing files",
    reboot: "Rebooting",
    validate: "Validating the disk",
    verify: "Verifying health",
    uncordon: "Uncordoning the node",
  }[step.kind];
}
