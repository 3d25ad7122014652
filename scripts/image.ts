import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { Command } from "commander";
import { DEFAULT_IMAGE } from "../src/install/settings.ts";
import { build } from "./bundle.ts";
import { OVS_NEEDS, ovsLayer } from "./image/ovs.ts";
import { productImage } from "./image/product.ts";
import { ensureSystemPackages, PRODUCT_NEEDS } from "./system-packages.ts";

const command = new Command("npm run image --")
  .description("Builds Holdfast's image as an OCI archive, with no daemon and no registry.")
  .option("--name <name>", "the image's name, with registry and tag", DEFAULT_IMAGE)
  .option("--output <file>", "where to write it", "holdfast-image.tar")
  .option("--with-ovs", "add this machine's Open vSwitch, for `install --with ovs-daemonset`")
  .parse();
const { name, output, withOvs } = command.opts<{ name: string; output: string; withOvs?: boolean }>();
const refuse = (message: string): never => command.error(message, { exitCode: 2 });
if (process.platform !== "linux")
  refuse("The image is made of this machine's Node.js and libraries, so build it on Linux.");
// A runtime imports a short name unchanged, but the kubelet looks for it under docker.io and would not find it.
if (!/^(localhost|[\w-]+[.:][\w.:-]+)\/[a-z0-9._/-]+:\w[\w.-]*$/.test(name))
  refuse("--name must look like REGISTRY/NAME:TAG.");

await ensureSystemPackages([...PRODUCT_NEEDS, ...(withOvs ? OVS_NEEDS : [])]);
await build();
const archive = productImage(name, "dist", withOvs ? [ovsLayer()] : []);
const path = resolve(process.env.INIT_CWD ?? ".", output);
mkdirSync(dirname(path), { recursive: true });
writeFileSync(path, archive);
console.log(`Wrote ${name} to ${path} (${Math.round(archive.length / 2 ** 20)} MiB).`);
