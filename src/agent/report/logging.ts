import { join } from "node:path";
import { createLogger, type Logger, standardError } from "../../host/log.ts";
import { RotatedFile } from "../../host/rotated-file.ts";
import type { AgentOptions } from "../options.ts";

/** Logs to standard error and, so that they outlive a killed pod, to files on the host. */
export function openLog({ nodeName, logLevel, logDir }: AgentOptions): Logger {
  const base = { component: "agent", node: nodeName };
  if (!logDir) return createLogger(base, logLevel);
  const terminal = standardError();
  const everything = new RotatedFile(join(logDir, "agent.log"));
  // Problems and repairs have a file of their own, so that routine lines do not push them out.
  const record = new RotatedFile(join(logDir, "repairs.log"), 1 << 20);
  return createLogger(base, logLevel, {
    write(line: string): void {
      terminal.write(line);
      everything.write(line);
      if (line.includes(',"cause":"')) record.write(line);
    },
  });
}
