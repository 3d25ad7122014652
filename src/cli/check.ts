import type { Command } from "commander";
import type { CheckFlags } from "../install/check/check.ts";
import { addClusterOptions } from "./cluster-options.ts";
import { durationOption } from "./duration-option.ts";

const EXAMPLES = `
It runs two small pods on each node, in a namespace that it removes afterwards.

Examples:
  holdfast check
  holdfast check --node-selector pool=workers --json`;

export function registerCheck(program: Command): void {
  const command = program
    .command("check")
    .description("test a live cluster's pod network, and name the hop that fails");
  addClusterOptions(command)
    .option("--node-selector <selector>", "test only nodes with these labels")
    .option("--image <name>", "a Holdfast image for the test pods (default: the agents')")
    .addOption(durationOption("--timeout <duration>", "how long to wait for nodes, and for test pods to start", "2m"))
    .option("--json", "print JSON")
    .addHelpText("after", EXAMPLES)
    .action(async (flags: CheckFlags) => {
      process.exitCode = await (await import("../install/check/check.ts")).check(flags);
    });

  // What those pods run: a server, or with a list of probes a client.
  program
    .command("check-pod", { hidden: true })
    .argument("[probes]")
    .action(async (probes: string | undefined) => {
      const { runProbes, serve } = await import("../install/check/pod.ts");
      if (probes === undefined) serve();
      else await runProbes(JSON.parse(probes));
    });
}
