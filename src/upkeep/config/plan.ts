import { sameMeaning } from "../../model/file-meaning.ts";
import { type ManagedFile, NO_REVISION, type Revision } from "../../model/node-config.ts";
import type { Applied, Change, Snapshot, Step } from "../state.ts";
import type { Disk } from "./disk.ts";

const NEW_FILE_MODE = 0o644;

/**
 * Works out, from what is on disk now, what it takes to give a node this revision of a config. Changes nothing.
 * Throws if a path may not be written.
 */
export function planChange(
  config: string,
  revision: Revision,
  applied: readonly Applied[],
  disk: Pick<Disk, "target" | "read">,
): Change {
  const previous = applied.find((entry) => entry.config === config);
  // A file that moves here from another config brings its original along.
  const known = new Map(applied.flatMap((entry) => Object.entries(entry.originals)));
  const writes: Change["writes"] = [];
  const originals: Change["originals"] = {};
  const altered: ManagedFile[] = [];

  const consider = (file: ManagedFile, target: string, before: Snapshot, wanted: Snapshot): void => {
    const same = sameContent(file.path, before, wanted);
    if (same && before?.mode === wanted?.mode) return;
    // For a new mode alone, the bytes stay and nothing restarts.
    const after = same && before && wanted ? { ...before, mode: wanted.mode } : wanted;
    writes.push({ path: file.path, target, before, after });
    if (!same) altered.push(file);
  };

  for (const file of revision.files) {
    const target = disk.target(file.path);
    const before = disk.read(target);
    const original = known.has(target) ? (known.get(target) ?? null) : before;
    originals[target] = original;
    // A file that was deleted is restored with its original mode and owner.
    const model = before ?? original;
    const mode = file.mode ?? model?.mode ?? NEW_FILE_MODE;
    consider(file, target, before, { content: file.content, mode, owner: model?.owner });
  }
  for (const file of previous?.revision.files ?? []) {
    const target = disk.target(file.path);
    const original = previous?.originals[target];
    if (original !== undefined && !Object.hasOwn(originals, target))
      consider(file, target, disk.read(target), original);
  }

  const units = [...new Set(altered.flatMap(({ restart }) => restart ?? []))];
  const reboot = altered.some((file) => file.reboot);
  const drift = previous?.revision.id === revision.id;
  const steps = writes.length > 0 ? stepsFor(units, reboot) : [];
  return { config, revision, drift, writes, originals, units, steps, attempts: 0, disturbed: [] };
}

function stepsFor(units: readonly string[], reboot: boolean): Step[] {
  if (reboot)
    return (["drain", "write", "reboot", "validate", "verify", "uncordon"] as const).map((kind) => ({ kind }));
  if (units.length === 0) return [{ kind: "write" }];
  return [{ kind: "write" }, ...units.map((unit): Step => ({ kind: "restart", unit })), { kind: "verify" }];
}

export function sameContent(path: string, left: Snapshot, right: Snapshot): boolean {
  if (left === null || right === null) return left === right;
  return sameMeaning(path, Buffer.from(left.content, "base64"), Buffer.from(right.content, "base64"));
}

/** The restarts and reboots still ahead. */
export function disruptions(change: Change): Step[] {
  return change.steps.filter(({ kind }) => kind === "restart" || kind === "reboot");
}

export const reboots = ({ steps }: Change): boolean => steps.some(({ kind }) => kind === "reboot");

/** What is applied once a change has gone through. */
export function afterChange(applied: readonly Applied[], { config, revision, originals }: Change): Applied[] {
  const paths = new Set(revision.files.map(({ path }) => path));
  const others = applied
    .filter((entry) => entry.config !== config)
    .map((entry) => ({
      config: entry.config,
      revision: { ...entry.revision, files: entry.revision.files.filter(({ path }) => !paths.has(path)) },
      originals: Object.fromEntries(Object.entries(entry.originals).filter(([key]) => !Object.hasOwn(originals, key))),
    }));
  return revision.id === NO_REVISION ? others : [...others, { config, revision, originals }];
}
