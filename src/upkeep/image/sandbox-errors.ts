import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import type { HostRoot } from "../host-root.ts";

const CORRUPTION = [
  // CRI-O, through containers/image and containers/storage.
  /manifest does not match provided manifest digest/i,
  /layer not known/i,
  /pod sandbox with name "[^"]*": (invalid character|unexpected end of JSON input)/i,
  /(readlink|stat) \S*\/overlay\/\S*: (invalid argument|no such file or directory)/i,
  // containerd.
  /content digest sha\d+:\w+: not found/i,
  /blob (sha\d+:\w+ expected at|not found)/i,
  /parent snapshot \S+ does not exist/i,
  /image.*(invalid character .* (looking for|after|in) |unexpected end of JSON input)/i,
  /failed to create containerd container: (invalid character|unexpected end of JSON input)/i,
];

/** A failure to download says nothing about what is stored, whatever its words. */
const DOWNLOAD = /failed to (resolve reference|do request|copy)|pinging container registry/i;

/** Whether a runtime's error for a sandbox shows damage in its image store, as against any other trouble. */
export function showsCorruption(error: string): boolean {
  return !DOWNLOAD.test(error) && CORRUPTION.some((pattern) => pattern.test(error));
}

const SANDBOX_FAILURE = /RunPodSandbox from runtime service failed|CreatePodSandbox for pod.* failed/;

/**
 * Calls back whenever the kubelet logs that a sandbox failed. Pods can influence that text, so it only prompts a
 * check and is never evidence. Resolves when the journal ends, which is at once on a node that has none.
 */
export function followSandboxFailures(host: HostRoot, unit: string, failed: () => void): Promise<void> {
  const { file, args, env } = host.invocation("journalctl", [
    "--follow",
    "--lines=0",
    "--output=cat",
    `--unit=${unit}`,
  ]);
  const journal = spawn(file, args, { env, stdio: ["ignore", "pipe", "ignore"] });
  createInterface({ input: journal.stdout }).on("line", (line) => {
    if (SANDBOX_FAILURE.test(line)) failed();
  });
  return new Promise((resolve) => journal.on("error", () => resolve()).on("close", () => resolve()));
}
