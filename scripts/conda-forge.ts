import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { findProgram } from "../src/host/programs.ts";
import { CACHE } from "./cache.ts";

/** Where the programs of that name are, once installed. */
export const condaBin = (name: string): string => join(CACHE, name, "bin");

/** Installs packages into the user's cache, once. Where it cannot, says so, offers `otherwise`, and exits. */
export function ensureFromCondaForge(name: string, packages: readonly string[], otherwise: string): void {
  const prefix = join(CACHE, name);
  const finished = join(prefix, ".installed");
  if (existsSync(finished)) return;
  const micromamba = findProgram("micromamba");
  if (!micromamba) {
    stop(
      `${name} comes from conda-forge, by way of micromamba, which is not on PATH.\n` +
        `Install it (one static program: see "Micromamba Installation" in the Mamba manual), or\n${otherwise}.`,
    );
  }
  console.error(`Installing ${packages.join(", ")} into ${prefix}`);
  rmSync(prefix, { recursive: true, force: true });
  mkdirSync(CACHE, { recursive: true });
  const args = ["create", "-y", "-q", "-p", prefix, "-c", "conda-forge", ...packages];
  if (spawnSync(micromamba, args, { stdio: ["ignore", 2, 2] }).status !== 0) stop("micromamba failed.");
  writeFileSync(finished, "");
}

export function stop(message: string): never {
  console.error(message);
  process.exit(2);
}
