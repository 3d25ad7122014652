import { existsSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { readIfPresent } from "../host/files.ts";

/** Where libcni, in containerd and CRI-O alike, keeps the result of each ADD. */
export const RESULT_CACHE = "/var/lib/cni/results";

/** A file that was made this recently may be empty because the runtime is still writing it. */
const SETTLED_MS = 5000;

function isSettled(path: string): boolean {
  const file = statSync(path, { throwIfNoEntry: false });
  // A machine with no clock of its own can boot with a time from before the power cut.
  return file !== undefined && Math.abs(Date.now() - file.mtimeMs) > SETTLED_MS;
}

/**
 * libcni does not sync these files, so a power cut soon after a pod's start leaves its file empty or full of zeros.
 * Under containerd 1.7.24, for one, every DEL of that pod then fails before any plugin is called, and the kubelet can
 * neither restart nor remove the pod. Without the file, DEL works. Gives the paths that it removed.
 */
export function removeLostResults(directory: string): string[] {
  const entries = existsSync(directory) ? readdirSync(directory, { withFileTypes: true }) : [];
  const lost = entries
    .filter((entry) => entry.isFile())
    .map(({ name }) => join(directory, name))
    .filter(isSettled)
    .filter((path) => {
      const content = readIfPresent(path);
      return content !== undefined && (content.length === 0 || content.includes(0));
    });
  for (const path of lost) rmSync(path, { force: true });
  return lost;
}
