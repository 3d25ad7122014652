/** Which steps are due, and when the others will be. No I/O, and no clock. */
import type { Step, StepName } from "./step.ts";

/**
 * - `standby`: another agent writes to this node. This one only plans.
 * - `bootstrapping`: active on a node with no pod network, as after a reboot. A pause has nothing to protect yet.
 * - `adopting`: active on a node that another agent programmed.
 * - `ready`: every required step has succeeded, so pods can be added. A later failure does not end this phase.
 */
export type Phase = "standby" | "bootstrapping" | "adopting" | "ready";

export interface StepState {
  /** Its inputs are known. */
  readonly enabled: boolean;
  /** Its inputs changed since it last ran. */
  readonly dirty: boolean;
  /** When to verify, if damage is suspected. */
  readonly verifyAt: number | undefined;
  /** When its back-off ends, if the last run threw or was unfinished. */
  readonly retryAt: number | undefined;
  /** The last run threw. */
  readonly failed: boolean;
  /** Once, since this agent became active. */
  readonly succeeded: boolean;
}

export interface Situation {
  readonly phase: Phase;
  readonly paused: boolean;
  stateOf(name: StepName): StepState;
}

const NOW = Number.NEGATIVE_INFINITY;
const NEVER = Number.POSITIVE_INFINITY;

export const isPaused = ({ paused, phase }: Situation): boolean => paused && phase !== "bootstrapping";

/** The time from which the step is due. Infinity means that something else has to happen first. */
export function dueAt(
  step: Pick<Step, "name" | "role" | "after" | "incremental" | "detached">,
  situation: Situation,
): number {
  const { phase, stateOf } = situation;
  const { enabled, dirty, verifyAt, retryAt = NEVER, failed } = stateOf(step.name);
  if (!enabled) return NEVER;
  if (step.role === "planning") return dirty ? NOW : NEVER;
  if (phase === "standby" || step.after?.some((name) => !stateOf(name).succeeded)) return NEVER;
  // A step that failed waits out its back-off however often the plan changes.
  const followPlanAt = dirty && !failed ? NOW : NEVER;
  if (!isPaused(situation)) return Math.min(followPlanAt, retryAt, verifyAt ?? NEVER);

  // A step that reads the kernel would find an operator's edit and undo it, so in a pause such runs wait.
  if (phase === "adopting") return NEVER;
  if (step.detached) return Math.min(followPlanAt, retryAt);
  if (step.incremental) return followPlanAt;
  return verifyAt === undefined ? Math.min(followPlanAt, retryAt) : NEVER;
}
