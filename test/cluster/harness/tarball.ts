import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CACHE } from "../../../scripts/cache.ts";
import { TARBALL_DIRECTORY, upkeepTarball } from "../../../scripts/upkeep-tarball.ts";

/**
 * Unpacks the tarball once for each build, and gives the path of its command. It lies outside the checkout, so that
 * the checkout's node_modules cannot make up for something that the tarball lacks.
 */
export function unpackedCommand(): string {
  const checkout = createHash("sha256").update(process.cwd()).digest("hex").slice(0, 12);
  const directory = join(CACHE, `tarball-${checkout}`);
  const unpacked = join(directory, `built-${statSync("dist/holdfast.js").mtimeMs}`);
  if (!existsSync(unpacked)) {
    rmSync(directory, { recursive: true, force: true });
    mkdirSync(directory, { recursive: true });
    execFileSync("tar", ["-xC", directory], { input: upkeepTarball() });
    writeFileSync(unpacked, "");
  }
  return join(directory, TARBALL_DIRECTORY, "holdfast");
}
