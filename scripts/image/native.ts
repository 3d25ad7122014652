import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { copyOfTree, findLibrary, librariesOf } from "./host-files.ts";
import type { TarEntry } from "./tar.ts";

/** For finding the API server by name. Newer C libraries keep them only as stubs. */
const LOADED_LIBRARIES = ["libnss_dns.so.2", "libnss_files.so.2"];

/**
 * What the product needs beside its build: the native module, placed under `home`, and the paths of shared libraries.
 */
export function nativeParts(home: string, programs: readonly string[]): { module: TarEntry[]; libraries: string[] } {
  const native = `node_modules/@koromix/koffi-${process.platform}-${process.arch}`;
  if (!existsSync(native)) throw new Error(`koffi has no build for ${process.platform} on ${process.arch}`);
  const addons = readdirSync(native, { recursive: true, encoding: "utf8" })
    .filter((path) => path.endsWith(".node") && !path.includes("musl"))
    .map((path) => join(native, path));
  const loaded = LOADED_LIBRARIES.map(findLibrary);
  return {
    module: ["node_modules/koffi", native].flatMap((folder) => copyOfTree(folder, join(home, folder))),
    libraries: [...new Set([...loaded, ...librariesOf([...programs, ...addons, ...loaded])])],
  };
}
