import { execFileSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

/** Gives the environment for an agent, and a trigger that makes its next netlink message fault in native code. */
export function faultSwitch(directory) {
  const [library, trigger] = [join(directory, "libfaults.so"), join(directory, "fault")];
  execFileSync("cc", ["-shared", "-fPIC", "-o", library, fileURLToPath(new URL("faults.c", import.meta.url))]);
  return {
    env: { LD_PRELOAD: library, FAULT_FILE: trigger },
    arm: (fault) => writeFileSync(trigger, fault),
    disarm: () => rmSync(trigger, { force: true }),
  };
}
