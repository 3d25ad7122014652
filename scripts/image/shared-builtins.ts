import { dirname } from "node:path";
import { copyOfTree } from "./host-files.ts";
import type { TarEntry } from "./tar.ts";

/**
 * A distribution's Node.js keeps some of its built-in modules in files, at paths fixed when it was compiled. It aborts
 * at start if one is missing. The builds from nodejs.org and conda-forge have none.
 */
export function sharedBuiltins(defines: readonly string[] = process.config.target_defaults.defines): string[] {
  return defines.flatMap((define) => /^NODE_SHARED_BUILTIN_\w+_PATH=(.+)$/.exec(define)?.[1] ?? []);
}

/** Whole folders, because such a module may load others beside it. */
export function copyOfSharedBuiltins(): TarEntry[] {
  const entries = sharedBuiltins().flatMap((path) => copyOfTree(dirname(path), dirname(path)));
  return [...new Map(entries.map((entry) => [entry.path, entry])).values()];
}
