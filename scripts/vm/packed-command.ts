import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CACHE } from "../cache.ts";

/** A folder in which `npx holdfast` runs this checkout's build, as `npm pack` packs it. */
export const PACKED_FOLDER = join(CACHE, "packed");

/** It needs the registry, so it cannot run in the sandbox. */
export function installPackedCommand(): void {
  const npm = (args: readonly string[], cwd = "."): string =>
    execFileSync("npm", [...args, "--loglevel=error"], { cwd, encoding: "utf8", stdio: ["ignore", "pipe", 2] });
  rmSync(PACKED_FOLDER, { recursive: true, force: true });
  mkdirSync(PACKED_FOLDER, { recursive: true });
  writeFileSync(join(PACKED_FOLDER, "package.json"), "{}");
  const packed = npm(["pack", "--pack-destination", PACKED_FOLDER]).trim().split("\n").at(-1);
  npm(["install", "--no-audit", "--no-fund", `./${packed}`], PACKED_FOLDER);
}
