import { mkdtempSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Plugin } from "esbuild";
import { build } from "../../scripts/bundle.ts";

/** Builds the product with one source file edited, in the sandbox's /run. Gives its holdfast.js. */
export async function buildVariant(file: RegExp, edit: (source: string) => string): Promise<string> {
  const plugin: Plugin = {
    name: "variant",
    setup: (bundler) =>
      bundler.onLoad({ filter: file }, ({ path }) => ({ contents: edit(readFileSync(path, "utf8")), loader: "ts" })),
  };
  const root = mkdtempSync("/run/variant-");
  symlinkSync(resolve("node_modules"), join(root, "node_modules"));
  writeFileSync(join(root, "package.json"), '{"type": "module"}');
  await build({ directory: join(root, "dist"), plugins: [plugin] });
  return join(root, "dist", "holdfast.js");
}
