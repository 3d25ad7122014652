import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { HOLDFAST } from "../../cluster/harness/holdfast.ts";
import { attempt } from "../../cluster/harness/run.ts";
import { summary } from "../../explain/support.ts";
import { KIND, type Site } from "./site.ts";

/** Gives the time from which `explainJournal` should read. */
export const now = (): string => `@${Math.floor(Date.now() / 1000)}`;

/** What `explain` makes of the virtual node's whole journal since then, such as "runtime-down on node2". */
export async function explainJournal({ node }: Site, since: string): Promise<string> {
  const journal = await node.exec(["journalctl", `--since=${since}`]);
  // To look into a wrong verdict.
  const folder = process.env.VM_JOURNALS ?? mkdtempSync("/run/journal-");
  mkdirSync(folder, { recursive: true });
  const path = join(folder, `${KIND}-${since.slice(1)}.log`);
  writeFileSync(path, journal);
  return summary(JSON.parse((await attempt([...HOLDFAST, "explain", "--json", path])).stdout));
}
