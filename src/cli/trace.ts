import { type Command, Option } from "commander";
import { DATAPATH_NAMES } from "../model/datapath.ts";
import type { TraceFlags } from "../trace/command.ts";
import { addSourceOptions } from "./source-options.ts";

const HELP = `
FROM and TO are each [KIND/][NAMESPACE/]NAME or an address. KIND is pod, svc or node, and with --manifests
also a workload such as deploy. PORT is a number or a name, and may end in /udp or /sctp.
Exits with 0 only if every path is allowed.

Examples:
  holdfast trace shop/web-1 svc/shop/db:5432
  holdfast trace -n shop deploy/web svc/kube-system/kube-dns:53/udp --manifests ./k8s
  holdfast trace 203.0.113.9 '[fd00::5]:443' --json`;

export function registerTrace(program: Command): void {
  const command = program
    .command("trace")
    .description("say what happens to a connection, and which policy decides")
    .argument("<from>", "a pod, Service, node or address")
    .argument("<to[:port]>", "the same, with a port");
  addSourceOptions(command)
    .option("-n, --namespace <name>", "for names that give none (default: the context's, or `default`)")
    .addOption(new Option("--datapath <name>", "what the nodes run").choices(DATAPATH_NAMES).default("linux"))
    .addOption(new Option("--routing <mode>", "how the nodes route").choices(["vxlan", "direct"]).default("vxlan"))
    .option("--json", "print JSON")
    .addHelpText("after", HELP)
    .action(async (from: string, to: string, flags: TraceFlags) => {
      await (await import("../trace/command.ts")).runTrace(from, to, flags);
    });
}
