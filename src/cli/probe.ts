import { Argument, type Command } from "commander";

export function registerProbe(program: Command): void {
  program
    .command("probe")
    .description("ask one `holdfast agent` or `holdfast ovs` process whether it responds, or is ready")
    .addArgument(new Argument("<question>").choices(["live", "ready"]))
    .requiredOption("--probe-socket <path>", "as given to that process")
    .addHelpText("after", "\nExample:\n  holdfast probe ready --probe-socket /tmp/probe.sock")
    .action(async (question: string, { probeSocket }: { probeSocket: string }) => {
      const answer = await (await import("../host/local-socket.ts")).askLocally(probeSocket, "", 30_000);
      if (answer !== "ready" && answer !== question) throw new Error("The process is not ready. Its log says why.");
    });
}
