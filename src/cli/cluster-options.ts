import { type Command, Option } from "commander";

export const contextOption = (): Option =>
  new Option("--context <name>", "the kubeconfig's context (default: its current one)");

/** Adds the flags with which a person names a cluster, as for kubectl. */
export function addClusterOptions(command: Command): Command {
  return command
    .option("--kubeconfig <file>", "the cluster's kubeconfig (default: $KUBECONFIG, then ~/.kube/config)")
    .addOption(contextOption());
}
