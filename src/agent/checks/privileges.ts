import { readFileSync } from "node:fs";
import { ProblemError, UsageError } from "../../model/errors.ts";

const CAPABILITIES = { NET_ADMIN: 12n, SYS_ADMIN: 21n };

/** Fails at start-up and names the missing capability, which would otherwise show only at the first ADD. */
export function requirePrivileges(): void {
  if (process.platform !== "linux") throw new UsageError("The agent runs only on Linux.");
  const effective = BigInt(`0x${/^CapEff:\s*(\w+)/m.exec(readFileSync("/proc/self/status", "utf8"))?.[1] ?? 0}`);
  const missing = Object.entries(CAPABILITIES).filter(([, bit]) => ((effective >> bit) & 1n) === 0n);
  if (missing.length > 0) {
    throw new ProblemError(
      "capability-missing",
      `This process lacks ${missing.map(([name]) => `CAP_${name}`).join(" and ")}`,
    );
  }
}
