/** What `holdfast trace --json` prints. */
import type { Address, Protocol } from "../model/address.ts";

export interface RuleName {
  /** `namespace/name`. */
  readonly policy: string;
  /** Its place in the policy's `ingress` or `egress` list, from 0. */
  readonly rule: number;
}

export interface Step {
  readonly step: "service" | "egress" | "route" | "ingress";
  readonly passes: boolean;
  readonly text: string;
  readonly isolatedBy?: readonly string[];
  readonly allowedBy?: RuleName;
  readonly nearestMiss?: RuleName & { readonly text: string };
}

/** One way that the connection can go. A Service has one for each endpoint. */
export interface Path {
  readonly to: string;
  /** Absent for a pod that has no address yet. */
  readonly address: Address | undefined;
  readonly allowed: boolean;
  readonly steps: readonly Step[];
}

export interface Trace {
  readonly schemaVersion: 1;
  readonly from: string;
  readonly to: string;
  readonly protocol: Protocol | "icmp";
  readonly port: number | undefined;
  /** "partial" when it depends on which path is taken. */
  readonly verdict: "allowed" | "denied" | "partial";
  /** What happens before the paths part. */
  readonly steps: readonly Step[];
  readonly paths: readonly Path[];
  /** What had to be assumed. */
  readonly notes: readonly string[];
}
