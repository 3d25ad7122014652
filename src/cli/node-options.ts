import { resolve } from "node:path";
import type { Command } from "commander";

const absolute = (path: string): string => resolve(path);

export function addRunDirectory(command: Command): Command {
  return command.option("--run-dir <dir>", "the agent's socket and records", absolute, "/run/holdfast");
}

/** The places on a node where the agent keeps things. */
export function addNodeDirectories(command: Command, secondCniBinDir?: string): Command {
  return addRunDirectory(command)
    .option("--state-dir <dir>", "what outlives a reboot", absolute, "/var/lib/holdfast")
    .option("--cni-conf-dir <dir>", "where the runtime reads CNI configs", absolute, "/etc/cni/net.d")
    .option("--cni-bin-dir <dir>", "where the runtime finds CNI plugins", absolute, "/opt/cni/bin")
    .option("--second-cni-bin-dir <dir>", "another folder where it may look for them", absolute, secondCniBinDir);
}
