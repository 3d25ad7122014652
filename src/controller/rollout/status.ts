import type { Halt } from "../../model/node-config.ts";
import type { Member } from "./members.ts";
import type { Rollout } from "./plan.ts";

export interface Condition {
  readonly type: "Available" | "Progressing" | "Degraded";
  readonly status: "True" | "False";
  readonly reason: string;
  readonly message: string;
}

/** A NodeConfig's `status`, as a merge patch. */
export interface RolloutStatus {
  readonly revision: string | null;
  readonly nodes: number;
  readonly updated: number;
  readonly unavailable: number;
  readonly degraded: number;
  readonly haltedBy: Halt | null;
  readonly conditions: readonly Condition[];
}

const NAMED_AT_MOST = 3;

/** `fault` says why the config has no revision. */
export function rolloutStatus(rollout: Rollout, fault: string | undefined): RolloutStatus {
  const { config, targets, limit, halt } = rollout;
  const members = [...targets.keys()];
  const behind = members.filter((member) => member.current(config.name) !== targets.get(member));
  const unavailable = members.filter((member) => member.unavailable);
  const failures = members.flatMap((member) => {
    const undone = member.failure(config.name, targets.get(member));
    const failure = undone ?? member.failure(config.name);
    return failure ? [`Node ${member.node.name}${failure.revision ? " rolled back" : ""}: ${failure.reason}`] : [];
  });
  const halted = halt && `Revision ${halt.revision} failed on node ${halt.node}: ${halt.reason}`;

  const available = (): Verdict =>
    unavailable.length > limit
      ? ["False", "TooManyUnavailable", list(unavailable.map(activity))]
      : ["True", "AsExpected", `${members.length - unavailable.length} of ${members.length} nodes are available`];
  const progressing = (): Verdict => {
    if (fault) return ["False", "Invalid", fault];
    const updating = behind.filter((member) => member.isUpdating(config.name));
    if (updating.length > 0) return ["True", "Updating", list(updating.map(activity))];
    if (halted) return ["False", "Halted", halted];
    if (behind.length === 0) return ["False", "Complete", `All ${members.length} nodes are up to date`];
    const blockers = unavailable.length >= limit ? unavailable : behind;
    return ["True", "Waiting", list(blockers.map(activity))];
  };
  const degraded = (): Verdict => {
    if (fault) return ["True", "Invalid", fault];
    if (failures.length > 0) return ["True", halt ? "RolledBack" : "Refused", list(failures)];
    return halted ? ["True", "RolledBack", halted] : ["False", "AsExpected", "No node has failed"];
  };

  return {
    revision: config.revision ?? null,
    nodes: members.length,
    updated: members.length - behind.length,
    unavailable: unavailable.length,
    degraded: failures.length,
    haltedBy: halt ?? null,
    conditions: [
      condition("Available", available()),
      condition("Progressing", progressing()),
      condition("Degraded", degraded()),
    ],
  };
}

type Verdict = readonly [status: Condition["status"], reason: string, message: string];

function condition(type: Condition["type"], [status, reason, message]: Verdict): Condition {
  return { type, status, reason, message };
}

function activity({ node, report, paused, busy }: Member): string {
  const subject = `Node ${node.name}`;
  if (busy && report?.reason) return `${subject}: ${report.reason}`;
  if (node.unavailability) return `${subject} ${node.unavailability}`;
  if (!report) return `${subject} does not run upkeep`;
  if (paused) return `${subject} is paused`;
  return busy ? `${subject} is updating` : `${subject}: ${report.reason ?? "waiting for its turn"}`;
}

function list(lines: readonly string[]): string {
  const more = lines.length > NAMED_AT_MOST ? [`and ${lines.length - NAMED_AT_MOST} more`] : [];
  return [...lines.slice(0, NAMED_AT_MOST), ...more].join("; ");
}
