import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Plugin } from "esbuild";
import { expect, onTestFinished, test } from "vitest";
import { build } from "./bundle.ts";

test("the build refuses a dynamic import of a package", async () => {
  const directory = mkdtempSync(join(tmpdir(), "bundle-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const addImport: Plugin = {
    name: "add-import",
    setup: (bundler) =>
      bundler.onLoad({ filter: /cli.main\.ts$/ }, ({ path }) => ({
        contents: `${readFileSync(path, "utf8")}\n(await import("yaml")).parse("");`,
        loader: "ts",
      })),
  };
  await expect(build({ directory, plugins: [addImport] })).rejects.toThrow('import("yaml") differs');
});
