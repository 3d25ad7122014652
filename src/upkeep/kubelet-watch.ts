import type { Logger } from "../host/log.ts";
import type { Problem } from "../model/causes/index.ts";
import type { Machine } from "./machine.ts";
import type { Store } from "./state.ts";

export interface KubeletWatchParts {
  readonly machine: Machine;
  readonly store: Store;
  readonly log: Logger;
  /** The kubelet's systemd unit. */
  readonly unit: string;
  /** Says why the container runtime does not answer, or gives `undefined` if it does. */
  runtimeFault(): Promise<string | undefined>;
  paused(): boolean;
}

interface Diagnosis extends Problem {
  readonly cure?: "raise-loopback" | "restart";
}

/** Failures in a row before the cause is looked for. */
const THRESHOLD = 3;

/** Probes the kubelet, finds out why it fails, and restarts it only where that can help. */
export class KubeletWatch {
  private readonly parts: KubeletWatchParts;
  private failures = 0;
  /** Doubles with each restart that does not help, which also gives a slow start time to finish. */
  private patience = THRESHOLD;
  private restartAt = THRESHOLD;
  private found: Problem[] = [];

  constructor(parts: KubeletWatchParts) {
    this.parts = parts;
  }

  problems(): Problem[] {
    return this.found;
  }

  async probe(): Promise<void> {
    const { machine } = this.parts;
    const fault = await machine.kubeletFault();
    if (fault === undefined || this.changeInHand()) {
      this.failures = 0;
      this.patience = this.restartAt = THRESHOLD;
      this.found = [];
      return;
    }
    if (++this.failures < THRESHOLD) return;

    const { cure, ...problem } = await this.diagnose(fault);
    this.found = [problem];
    // Once the real obstacle is gone, the kubelet gets time to come back by itself.
    if (cure !== "restart") this.restartAt = this.failures + this.patience;
    if (this.parts.paused() || this.changeInHand()) return;
    if (cure === "raise-loopback") await machine.raiseLoopback();
    if (cure === "restart" && this.failures >= this.restartAt) await this.restart(problem);
  }

  /** A change verifies health itself, and rolls back. Waiting on the API server is not part of that. */
  private changeInHand(): boolean {
    const { change } = this.parts.store.state;
    return change !== undefined && change.steps[0]?.kind !== "drain" && change.steps[0]?.kind !== "uncordon";
  }

  private async diagnose(fault: string): Promise<Diagnosis> {
    const { machine, unit } = this.parts;
    if (!machine.loopbackIsUp()) {
      return {
        cause: "loopback-down",
        detail: "The kubelet cannot be reached because lo is down",
        cure: "raise-loopback",
      };
    }
    const runtimeFault = await this.parts.runtimeFault();
    if (runtimeFault) return { cause: "runtime-down", detail: `The kubelet fails because ${runtimeFault}` };
    const state = await machine.unitState(unit);
    if (state === "active")
      return { cause: "kubelet-hung", detail: `${unit} is running, but ${fault}`, cure: "restart" };
    const detail = `${unit} is ${state}`;
    // In any other state systemd is already starting or stopping it.
    return ["inactive", "failed"].includes(state)
      ? { cause: "kubelet-down", detail, cure: "restart" }
      : { cause: "kubelet-down", detail };
  }

  private async restart(problem: Problem): Promise<void> {
    const { machine, store, unit, log } = this.parts;
    const refusal = store.budgetRefusal("restarts", 1, true);
    if (refusal) {
      this.found.push({ cause: "restart-budget-spent", detail: `${unit} is not restarted: ${refusal}` });
      return;
    }
    store.spend("restarts", true);
    this.patience *= 2;
    this.restartAt = this.failures + this.patience;
    log.warn({ cause: problem.cause }, `Restarting ${unit}: ${problem.detail}`);
    await machine.restart(unit);
  }
}
