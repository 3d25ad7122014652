/** The first release, built from this clone's history, for tests of upgrades and rollbacks. */
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { cacheFolder, ensureCached } from "./cache.ts";

const COMMIT = "2de9dbb94f198f4b499c2c709f40ff6ad27925b6";
const FOLDER = cacheFolder("first-release", COMMIT);

export const FIRST_RELEASE = {
  command: join(FOLDER, "dist", "holdfast.js"),
  imageArchive: join(FOLDER, "holdfast-image.tar"),
};

export function ensureFirstRelease(): void {
  ensureCached(FOLDER, (folder) => {
    execFileSync("tar", ["-xC", folder], { input: execFileSync("git", ["archive", COMMIT], { maxBuffer: 2 ** 30 }) });
    execFileSync("npm", ["run", "image"], { cwd: folder, stdio: ["ignore", 2, 2] });
  });
}
