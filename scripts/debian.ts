import { execFileSync, spawnSync } from "node:child_process";
import { systemPath } from "../src/host/programs.ts";
import { stop } from "./conda-forge.ts";

const output = (program: string, ...args: string[]): string => execFileSync(program, args, { encoding: "utf8" });

/** mmdebstrap ignores this machine's apt settings, so the mirror and the ways to reach it are passed on. */
function aptSettings(): { mirror: string; options: string[] } {
  const [mirror] = output("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian").split("\n");
  const found = process.env.DEBIAN_MIRROR || mirror;
  if (!found) stop("apt knows no Debian mirror. Run `apt-get update`, or set DEBIAN_MIRROR to the address of one.");
  const options = output("apt-config", "dump").match(/^Acquire::(https?::|Check-).*$/gim) ?? [];
  return { mirror: found, options: [...options, 'Acquire::Retries "5";'] };
}

export interface Bootstrap {
  readonly suite: string;
  /** An empty folder. It holds the system, in memory, only while `finish` runs. */
  readonly root: string;
  readonly options: readonly string[];
  /** A shell script that takes what is wanted from the system, whose folder is `$root`. */
  readonly finish: string;
}

/** Makes a Debian system, in mount and process namespaces that end with it. */
export function bootstrap({ suite, root, options, finish }: Bootstrap): void {
  const apt = aptSettings();
  const mmdebstrap = [
    ...["mmdebstrap", "--quiet", "--mode=root", ...options],
    ...apt.options.map((option) => `--aptopt=${option}`),
    ...["doc", "man", "locale"].map((folder) => `--dpkgopt=path-exclude=/usr/share/${folder}/*`),
    ...[suite, root, `deb ${apt.mirror} ${suite} main`],
  ];
  const script = `root=$1; shift; mount -t tmpfs -o mode=755 tmpfs "$root"; "$@"\n${finish}`;
  const namespaces = ["--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"];
  const { status } = spawnSync("unshare", [...namespaces, "sh", "-ec", script, "sh", root, ...mmdebstrap], {
    env: { ...process.env, PATH: systemPath() },
    stdio: ["ignore", 2, 2],
  });
  if (status !== 0) stop(`Debian ${suite} could not be built.`);
}
