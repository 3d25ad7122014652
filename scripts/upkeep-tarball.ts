import { realpathSync } from "node:fs";
import { basename } from "node:path";
import manifest from "../package.json" with { type: "json" };
import { stop } from "./conda-forge.ts";
import { copyOf, copyOfTree } from "./image/host-files.ts";
import { nativeParts } from "./image/native.ts";
import { sharedBuiltins } from "./image/shared-builtins.ts";
import { tar } from "./image/tar.ts";

export const TARBALL_DIRECTORY = `holdfast-${manifest.version}`;

/**
 * Holdfast with its own Node.js, C library and loader, so that it asks nothing of the node but a kernel. Uncompressed.
 */
export function upkeepTarball(): Buffer {
  const [shared] = sharedBuiltins();
  if (shared) {
    stop(
      `This Node.js cannot start without ${shared}, which a node would lack. Use a build from nodejs.org or conda-forge.`,
    );
  }
  const node = realpathSync(process.execPath);
  const { module, libraries } = nativeParts("", [node]);
  const loader = libraries.map((path) => basename(path)).find((name) => name.startsWith("ld-"));
  const start = loader ? `"$here/lib/${loader}" --library-path "$here/lib" "$here/lib/node"` : '"$here/lib/node"';
  // Following the link now keeps a running upkeep on its own version when `current` is moved.
  const launcher = `#!/bin/sh\nhere=$(dirname "$(readlink -f "$0")")\nexec ${start} "$here/dist/holdfast.js" "$@"\n`;
  const entries = [
    { path: "holdfast", content: Buffer.from(launcher), executable: true },
    { path: "package.json", content: Buffer.from('{"type":"module"}\n') },
    copyOf("deploy/systemd/holdfast-upkeep.service", "holdfast-upkeep.service"),
    copyOf(node, "lib/node"),
    ...libraries.map((path) => copyOf(path, `lib/${basename(path)}`)),
    ...module,
    ...copyOfTree("dist", "dist"),
  ];
  return tar(entries.map((entry) => ({ ...entry, path: `${TARBALL_DIRECTORY}/${entry.path}` })));
}
