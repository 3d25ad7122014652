import { createHash } from "node:crypto";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

export const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "holdfast");

/** The folder for something that is slow to build. A different recipe gets a different folder. */
export function cacheFolder(name: string, recipe: unknown): string {
  return join(CACHE, `${name}-${createHash("sha256").update(JSON.stringify(recipe)).digest("hex").slice(0, 8)}`);
}

/** Fills the folder unless it is there. It appears only once it is complete. */
export function ensureCached(folder: string, fill: (partial: string) => void): void {
  if (existsSync(folder)) return;
  console.error(`Building ${folder}`);
  mkdirSync(CACHE, { recursive: true });
  const partial = mkdtempSync(`${folder}.partial-`);
  process.on("exit", () => rmSync(partial, { recursive: true, force: true }));
  fill(partial);
  renameSync(partial, folder);
}
