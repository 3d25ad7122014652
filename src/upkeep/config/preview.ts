import { createTwoFilesPatch } from "diff";
import { printable } from "../../model/text.ts";
import type { Change, Snapshot, State } from "../state.ts";
import { chooseChange } from "./choose.ts";
import type { DesiredConfig } from "./desired.ts";
import type { Disk } from "./disk.ts";
import { afterChange, reboots } from "./plan.ts";

/** What `--dry-run --json` prints for one NodeConfig. */
export interface Preview {
  readonly config: string;
  /** Any files are then those that have drifted from the revision in force. */
  readonly refused?: string | undefined;
  readonly revision?: string;
  readonly files: readonly { readonly path: string; readonly diff: string }[];
  readonly restart: readonly string[];
  readonly reboot: boolean;
}

export function previewDesired(wantedConfigs: readonly DesiredConfig[], state: State, disk: Disk): Preview[] {
  let { applied } = state;
  return wantedConfigs.flatMap((wanted): Preview[] => {
    const { config } = wanted;
    const { change, objections } = chooseChange(wanted, { ...state, applied }, disk);
    const refused = objections[0]?.reason;
    if (!change) return refused ? [{ config, refused, files: [], restart: [], reboot: false }] : [];
    applied = afterChange(applied, change);
    const reboot = reboots(change);
    const files = change.writes.map((write) => ({ path: write.path, diff: diffOf(write) }));
    return [{ config, refused, revision: change.revision.id, files, restart: reboot ? [] : change.units, reboot }];
  });
}

export function formatPreviews(previews: readonly Preview[]): string {
  const lines = previews.flatMap(({ config, refused, files, restart, reboot }) => {
    const heading = refused ? `NodeConfig ${config} is refused: ${refused}` : `NodeConfig ${config}:`;
    if (files.length === 0) return [refused ? heading : `${heading} nothing to change.`];
    const action = reboot ? "drain and reboot the node" : `restart ${restart.join(", ") || "nothing"}`;
    return [heading, ...files.flatMap(({ diff }) => diff.trimEnd().split("\n")), `Would ${action}.`];
  });
  const safe = lines.map((line) => line.split("\t").map(printable).join("\t"));
  return safe.join("\n") || "No NodeConfig selects this node.";
}

function diffOf({ path, before, after }: Change["writes"][number]): string {
  const text = (snapshot: Snapshot): string => Buffer.from(snapshot?.content ?? "", "base64").toString();
  const name = (snapshot: Snapshot): string => (snapshot ? path : "/dev/null");
  const mode = (snapshot: Snapshot): string | undefined =>
    snapshot ? `mode ${snapshot.mode.toString(8).padStart(4, "0")}` : undefined;
  if (`${text(before)}${text(after)}`.includes("\0")) return `Binary file ${path} differs\n`;
  const patch = createTwoFilesPatch(name(before), name(after), text(before), text(after), mode(before), mode(after));
  return patch.slice(patch.indexOf("--- "));
}
