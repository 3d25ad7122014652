/** The cgroups of test clusters. They are the one thing that does not vanish with the sandbox. */
import { type ChildProcess, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { waitFor } from "../src/host/wait.ts";

const ROOT = "/sys/fs/cgroup";
const NAME = /^holdfast-test-(\d+)-[0-9a-f]+$/;
const CONTROLLERS = ["cpu", "cpuset", "memory", "pids", "hugetlb"];
/** Longer than it takes to create a cgroup and put its keeper in. */
const GRACE_MS = 3000;

const unified = (): boolean => existsSync(join(ROOT, "cgroup.controllers"));

interface Hierarchy {
  /** Where test cgroups go. */
  readonly parent: string;
  /** The arguments with which a node mounts it. */
  readonly mount: string;
}

/** With version 1, below our own cgroups, so that our limits hold. Version 2 allows no children beside a process. */
function hierarchies(): Hierarchy[] {
  if (unified()) return [{ parent: ROOT, mount: `-t cgroup2 cgroup2 ${ROOT}` }];
  return readFileSync("/proc/self/cgroup", "utf8")
    .trim()
    .split("\n")
    .flatMap((line) => {
      const [, controllers = "", path = ""] = /^\d+:([^:]*):(.*)$/.exec(line) ?? [];
      const point = join(ROOT, controllers.replace("name=", "") || "unified");
      if (!existsSync(join(point, "cgroup.procs"))) return [];
      const options = controllers.startsWith("name=") ? `none,${controllers}` : controllers;
      const mount = controllers ? `-t cgroup -o ${options} cgroup ${point}` : `-t cgroup2 cgroup2 ${point}`;
      // In a container the mount may already be our own cgroup.
      return { parent: existsSync(join(point, path)) ? join(point, path) : point, mount };
    });
}

function create(path: string): void {
  mkdirSync(path, { recursive: true });
  const inherited = (file: string): string => readFileSync(join(dirname(path), file), "utf8");
  if (unified()) {
    const wanted = inherited("cgroup.controllers")
      .split(/\s/)
      .filter((name) => CONTROLLERS.includes(name));
    writeFileSync(join(dirname(path), "cgroup.subtree_control"), wanted.map((name) => `+${name}`).join(" "));
  } else if (existsSync(join(path, "cpuset.cpus"))) {
    for (const file of ["cpuset.cpus", "cpuset.mems"]) writeFileSync(join(path, file), inherited(file));
  }
}

/** Throws while any process is inside. */
function removeTree(path: string): true {
  if (!existsSync(path)) return true;
  for (const entry of readdirSync(path, { withFileTypes: true }))
    if (entry.isDirectory()) removeTree(join(path, entry.name));
  rmdirSync(path);
  return true;
}

/** Removes what killed runs left. A live cluster is known by its keeper process, and is not touched. */
export function removeAbandonedCgroups(): void {
  for (const { parent } of hierarchies()) {
    for (const name of readdirSync(parent)) {
      if (!(Date.now() - Number(NAME.exec(name)?.[1]) > GRACE_MS)) continue;
      try {
        removeTree(join(parent, name, "keeper"));
        removeTree(join(parent, name));
      } catch {
        // The cgroup is in use, or another run is removing it.
      }
    }
  }
}

export class ClusterCgroups {
  /** One line of `mount` arguments for each hierarchy. */
  readonly mounts: string;
  private readonly roots: string[];
  private readonly keeper: ChildProcess;

  constructor() {
    removeAbandonedCgroups();
    const found = hierarchies();
    this.mounts = found.map(({ mount }) => `${mount}\n`).join("");
    this.keeper = spawn("cat", { stdio: ["pipe", "ignore", "ignore"] });
    const name = `holdfast-test-${Date.now()}-${randomBytes(4).toString("hex")}`;
    this.roots = found.map(({ parent }) => join(parent, name));
    for (const root of this.roots) create(root);
    this.join("keeper", Number(this.keeper.pid));
  }

  join(group: string, pid: number): void {
    for (const root of this.roots) {
      create(join(root, group));
      writeFileSync(join(root, group, "cgroup.procs"), String(pid));
    }
  }

  async remove(group: string): Promise<void> {
    await waitFor(`the cgroups of ${group} to empty`, () => this.roots.every((root) => removeTree(join(root, group))));
  }

  async close(): Promise<void> {
    if (this.keeper.kill("SIGKILL")) await once(this.keeper, "exit");
    await this.remove(".");
  }
}
