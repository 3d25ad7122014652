import type { Command } from "commander";

export function registerOvs(program: Command): void {
  program
    .command("ovs")
    .description("run Open vSwitch on a node that has none, and hand it over during an upgrade")
    .option("--probe-socket <path>", "answer `holdfast probe` here; each process needs its own")
    .addHelpText(
      "after",
      "\nIt is what `holdfast install --with ovs-daemonset` runs.\n\nExample:\n  OVS_RUNDIR=/run/openvswitch holdfast ovs",
    )
    .action(async ({ probeSocket }: { probeSocket?: string }) => {
      await (await import("../agent/ovs/supervisor.ts")).superviseOvs(probeSocket);
    });
}
