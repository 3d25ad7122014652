import type { Problem } from "../../model/causes/index.ts";
import { errorMessage } from "../../model/errors.ts";
import type { Change, State } from "../state.ts";
import type { DesiredConfig } from "./desired.ts";
import type { Disk } from "./disk.ts";
import { planChange } from "./plan.ts";

/** Why a revision is not tried. */
export interface Objection {
  readonly cause: Extract<Problem["cause"], "config-refused" | "config-rolled-back">;
  readonly reason: string;
}

export interface Choice {
  /** It has no writes if the disk is right already. */
  readonly change: Change | undefined;
  readonly objections: readonly Objection[];
}

/** The desired revision if it can be tried, and otherwise the one in force, which may have drifted. */
export function chooseChange(
  { config, revision: desired, refusal }: DesiredConfig,
  { applied, failed }: Pick<State, "applied" | "failed">,
  disk: Disk,
): Choice {
  const objections: Objection[] = refusal ? [{ cause: "config-refused", reason: refusal }] : [];
  const inForce = applied.find((entry) => entry.config === config)?.revision;
  // The stored copy wins a tie, because files may have moved from it to another config.
  for (const revision of desired && desired.id !== inForce?.id ? [desired, inForce] : [inForce]) {
    if (!revision) continue;
    const failure = failed.find((entry) => entry.config === config && entry.revision === revision.id);
    if (failure) {
      const reason = `revision ${revision.id} was rolled back: ${failure.reason}`;
      objections.push({ cause: "config-rolled-back", reason });
      continue;
    }
    try {
      const { healthTimeoutMs } = desired ?? revision;
      return { change: planChange(config, { ...revision, healthTimeoutMs }, applied, disk), objections };
    } catch (error) {
      if (objections.length === 0) objections.push({ cause: "config-refused", reason: errorMessage(error) });
    }
  }
  return { change: undefined, objections };
}
