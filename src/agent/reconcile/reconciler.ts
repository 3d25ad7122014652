import { WorkLoop } from "../../host/work-loop.ts";
import type { RoutingEvent } from "../../kernel/routing-events.ts";
import type { Problem } from "../../model/causes/index.ts";
import { dueAt, isPaused, type Phase, type Situation } from "./schedule.ts";
import type { Step, StepName } from "./step.ts";
import { StepRunner } from "./step-runner.ts";

/** A pause can end with no notification, by running out. */
const PAUSE_POLL_MS = 500;

export interface ReconcilerHooks {
  paused(): boolean;
  repaired(repair: Problem): void;
  passEnded(seconds: number): void;
}

/**
 * Runs the steps that are due, in order. Starting, taking over, following the plan and repairing are all such passes.
 */
export class Reconciler {
  private currentPhase: Phase = "standby";
  private readonly runners = new Map<StepName, StepRunner>();
  private readonly mainLoop: WorkLoop = new WorkLoop(() => this.pass(this.mainLoop));
  /** The loop in which each step runs. A detached step has one of its own. */
  private readonly loops = new Map<StepName, WorkLoop>();

  constructor(
    private readonly hooks: ReconcilerHooks,
    private readonly now: () => number = () => performance.now(),
  ) {}

  get phase(): Phase {
    return this.currentPhase;
  }

  get ready(): boolean {
    return this.currentPhase === "ready";
  }

  add(step: Step): void {
    const loop: WorkLoop = step.detached ? new WorkLoop(() => this.pass(loop)) : this.mainLoop;
    this.loops.set(step.name, loop);
    this.runners.set(step.name, new StepRunner(step, this.now));
  }

  /** Every step starts afresh, since another agent may have changed anything. Resolves at the end of a pass. */
  enter(phase: Exclude<Phase, "ready">): Promise<void> {
    this.currentPhase = phase;
    for (const [name, { step }] of this.runners) this.runners.set(name, new StepRunner(step, this.now));
    return this.mainLoop.next();
  }

  /** Asks for a pass, in which steps look at their inputs again. */
  wake(): void {
    this.mainLoop.wake();
  }

  /** The step has something new to write. */
  invalidate(name: StepName): void {
    this.runner(name).dirty = true;
    this.loops.get(name)?.wake();
  }

  /** Resolves at the end of a pass in which the step has run, unless it is failing or may not run. */
  run(name: StepName): Promise<void> {
    this.runner(name).dirty = true;
    return (this.loops.get(name) ?? this.mainLoop).next();
  }

  /** What the step wrote may have been changed. */
  suspect(name: StepName): void {
    const runner = this.runner(name);
    if (runner.verifyAt !== undefined) return;
    runner.suspect();
    this.loops.get(name)?.wakeIn((runner.verifyAt ?? 0) - this.now());
  }

  suspectAll(): void {
    for (const { step } of this.runners.values()) if (step.role !== "planning") this.suspect(step.name);
  }

  notify(event: RoutingEvent): void {
    for (const { step, verifyAt } of this.runners.values()) {
      if (verifyAt === undefined && step.isAffectedBy?.(event)) this.suspect(step.name);
    }
  }

  /** If the step is suspected, the next pass verifies it however often it has been repaired. */
  expedite(name: StepName): void {
    this.runner(name).expedite();
  }

  /** What the step wrote is known to be lost. */
  recover(name: StepName): void {
    this.runner(name).recover();
    this.loops.get(name)?.wake();
  }

  /** Why the step's last run failed or, given none, why that of the first failing required step did. */
  failure(name?: StepName): Problem | undefined {
    if (name) return this.runner(name).failure;
    return [...this.runners.values()].find(({ step, failure }) => failure && step.role === "required")?.failure;
  }

  problems(): Problem[] {
    return [...this.runners.values()].flatMap((runner) => runner.problems());
  }

  private async pass(loop: WorkLoop): Promise<void> {
    const started = this.now();
    const paused = this.currentPhase !== "standby" && this.hooks.paused();
    for (const [name, runner] of this.runners) {
      if (this.loops.get(name) !== loop) continue;
      runner.readInputs();
      const situation = this.situation(paused);
      if (dueAt(runner.step, situation) > this.now()) continue;
      for (const repair of await runner.run({ paused: isPaused(situation) })) this.hooks.repaired(repair);
    }
    const runners = [...this.runners.values()];
    const complete = runners.every(({ step, succeeded }) => succeeded || step.role !== "required");
    if (complete && this.currentPhase !== "standby") this.currentPhase = "ready";
    this.scheduleNext(paused);
    if (loop === this.mainLoop && this.currentPhase !== "standby") this.hooks.passEnded((this.now() - started) / 1000);
  }

  /** For every loop, because a step of one may have been waiting for a step of another. */
  private scheduleNext(paused: boolean): void {
    const situation = this.situation(paused);
    for (const [name, runner] of this.runners) {
      runner.readInputs();
      const waitMs = dueAt(runner.step, situation) - this.now();
      if (waitMs <= 0) this.loops.get(name)?.wake();
      else this.loops.get(name)?.wakeIn(waitMs);
    }
    if (paused) this.mainLoop.wakeIn(PAUSE_POLL_MS);
  }

  private situation(paused: boolean): Situation {
    return { phase: this.currentPhase, paused, stateOf: (name) => this.runner(name) };
  }

  private runner(name: StepName): StepRunner {
    const runner = this.runners.get(name);
    if (!runner) throw new Error(`There is no step ${name}`);
    return runner;
  }
}
