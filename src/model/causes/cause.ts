/**
 * `node`: something is wrong with the reporting node. `cluster`: every node sees it alike, so it marks none as
 * degraded.
 */
export type Scope = "node" | "cluster";

export interface Cause {
  /** `problem` lasts until something ends it. `repair` is damage that Holdfast undoes, and counts. */
  readonly kind: "problem" | "repair";
  readonly scope: Scope;
  /** That of its rule in deploy/alerts.yaml: `critical` should page someone. */
  readonly severity: "critical" | "warning";
  /** How long it must last before it is reported, so that an ordinary restart raises no alarm. Default: 0. */
  readonly delayMs?: number;
  /** Its detail holds readings that keep changing, and a new number is not a new problem. */
  readonly hasReadings?: true;
  /** One sentence. */
  readonly meaning: string;
  /** What to do next. */
  readonly remedy: string;
}
