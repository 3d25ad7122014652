import type { Command } from "commander";
import type { CniPaths } from "../cni/installation.ts";
import { DEBIAN_CNI_BIN_DIR } from "../install/profiles.ts";
import { printable } from "../model/text.ts";
import { addNodeDirectories } from "./node-options.ts";

export function registerUninstall(program: Command): void {
  const command = program.command("uninstall").description("remove from this node what the agent made");
  addNodeDirectories(command, DEBIAN_CNI_BIN_DIR)
    .addHelpText(
      "after",
      "\nStop the agent first. Pods that are attached lose their network.\n\nExample:\n  sudo holdfast uninstall",
    )
    .action(async (options: CniPaths & { stateDir: string }) => {
      const done = await (await import("../agent/uninstall.ts")).uninstall(options);
      console.log(done.length > 0 ? done.map(printable).join("\n") : "Nothing of Holdfast's is on this node.");
    });
}
