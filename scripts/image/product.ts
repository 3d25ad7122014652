import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import manifest from "../../package.json" with { type: "json" };
import { findProgram } from "../../src/host/programs.ts";
import { copyOf, copyOfTree } from "./host-files.ts";
import { nativeParts } from "./native.ts";
import { ociArchive } from "./oci-archive.ts";
import { copyOfSharedBuiltins } from "./shared-builtins.ts";
import type { TarEntry } from "./tar.ts";

const HOME = "/usr/local/lib/holdfast";
const NODE = "/usr/local/bin/node";

const text = (path: string, content: string, executable = false): TarEntry => ({
  path,
  content: Buffer.from(content),
  executable,
});

/** The product's image: this machine's Node.js and libraries, and the build in `dist`. It has no shell. */
export function productImage(name: string, dist = "dist", extraLayers: readonly TarEntry[][] = []): Buffer {
  const config = {
    Entrypoint: ["holdfast"],
    Env: ["PATH=/usr/local/bin"],
    Labels: {
      "org.opencontainers.image.title": manifest.name,
      "org.opencontainers.image.description": manifest.description,
      "org.opencontainers.image.version": manifest.version,
    },
  };
  return ociArchive({ name, layers: [runtimeLayer(), ...extraLayers, productLayer(dist)], config });
}

/** Node.js and its libraries are a layer of their own, so that an upgrade need not pull them again. */
function runtimeLayer(): TarEntry[] {
  // Upkeep's pod runs the node's own programs through it.
  const chroot = findProgram("chroot") ?? "/usr/sbin/chroot";
  const { module, libraries } = nativeParts(HOME, [process.execPath, chroot]);
  return [
    copyOf(process.execPath, NODE),
    ...copyOfSharedBuiltins(),
    copyOf(chroot, "/usr/local/bin/chroot"),
    ...libraries.map((library) => copyOf(library)),
    // With it, the loader looks for each library where it was found here.
    copyOf("/etc/ld.so.cache"),
    ...module,
    text("/etc/nsswitch.conf", "hosts: files dns\n"),
    text("/etc/passwd", "root:x:0:0::/:/sbin/nologin\nnobody:x:65534:65534::/:/sbin/nologin\n"),
    { path: "/run", directoryMode: 0o755 },
    { path: "/var/run", linkTo: "../run" },
  ];
}

function productLayer(dist: string): TarEntry[] {
  const launcher = `launcher-${process.arch}`;
  if (!existsSync(join(dist, launcher))) throw new Error(`${dist} has no ${launcher}. Build it with a C compiler.`);
  const entry = readFileSync(join(dist, "holdfast.js"), "utf8");
  return [
    ...copyOfTree(dist, `${HOME}/dist`),
    // The image has no `env` to find Node.js with.
    text(`${HOME}/dist/holdfast.js`, entry.replace(/^#!.*/, `#!${NODE}`), true),
    text(`${HOME}/package.json`, JSON.stringify({ name: manifest.name, version: manifest.version, type: "module" })),
    { path: "/usr/local/bin/holdfast", linkTo: `${HOME}/dist/${launcher}` },
  ];
}
