import { chmodSync, lstatSync, mkdirSync, readFileSync, readlinkSync, rmSync } from "node:fs";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { replaceFile, syncDirectory } from "../../host/files.ts";
import { HostRoot } from "../host-root.ts";
import type { Snapshot } from "../state.ts";

const MAX_LINKS = 40;
/** The original is kept in upkeep's state, which is rewritten at every step. */
const MAX_BYTES = 16 * 1024 * 1024;

/** The node's files, as far as upkeep may touch them. */
export class Disk {
  private readonly host: HostRoot;
  private readonly allowed: readonly string[];
  private readonly stateDirectory: string;

  constructor(allowed: readonly string[], stateDirectory: string, host: HostRoot = new HostRoot()) {
    this.host = host;
    this.allowed = allowed.map((prefix) => resolve(prefix));
    this.stateDirectory = resolve(stateDirectory);
  }

  /** Where a path really leads. Throws unless upkeep may write there. */
  target(path: string): string {
    const target = followLinks(this.host, path);
    const shown = target === path ? path : `${path}, which leads to ${target},`;
    if (!this.allowed.some((prefix) => isUnder(target, followLinks(this.host, prefix)))) {
      throw new Error(`${shown} is not under any --allow-path`);
    }
    if (isUnder(target, followLinks(this.host, this.stateDirectory)))
      throw new Error(`${shown} is in upkeep's state directory`);
    if (lstatSync(this.host.path(target), { throwIfNoEntry: false })?.isFile() === false)
      throw new Error(`${shown} is not a regular file`);
    return target;
  }

  read(target: string): Snapshot {
    const file = this.host.path(target);
    const status = lstatSync(file, { throwIfNoEntry: false });
    if (!status) return null;
    if (!status.isFile()) throw new Error(`${target} is not a regular file`);
    if (status.size > MAX_BYTES) throw new Error(`${target} is larger than 16 MiB`);
    const owner = { uid: status.uid, gid: status.gid };
    return { content: readFileSync(file, "base64"), mode: status.mode & 0o7777, owner };
  }

  /** Can be repeated. */
  write(target: string, snapshot: Snapshot): void {
    // A drain or a reboot may have passed since the path was first followed.
    if (this.target(target) !== target) throw new Error(`${target} has become a symlink`);
    const file = this.host.path(target);
    const present = this.read(target);
    if (snapshot === null) {
      if (present === null) return;
      rmSync(file);
      syncDirectory(dirname(file));
    } else if (present?.content !== snapshot.content) {
      mkdirSync(dirname(file), { recursive: true, mode: 0o755 });
      const { mode, owner } = snapshot;
      replaceFile(file, Buffer.from(snapshot.content, "base64"), { mode, owner, durable: true });
    } else if (present.mode !== snapshot.mode) {
      chmodSync(file, snapshot.mode);
    }
  }
}

function isUnder(path: string, prefix: string): boolean {
  return path === prefix || path.startsWith(prefix.endsWith("/") ? prefix : `${prefix}/`);
}

/** Walks a path as the kernel would. Unlike realpath, it goes on through parts that do not exist yet. */
function followLinks(host: HostRoot, path: string): string {
  const parts = path.split("/");
  let current = "/";
  let links = 0;
  for (let part = parts.shift(); part !== undefined; part = parts.shift()) {
    const next = join(current, part);
    if (!lstatSync(host.path(next), { throwIfNoEntry: false })?.isSymbolicLink()) {
      current = next;
      continue;
    }
    if (++links > MAX_LINKS) throw new Error(`${path} leads through too many symlinks`);
    const link = readlinkSync(host.path(next));
    if (isAbsolute(link)) current = "/";
    parts.unshift(...link.split("/"));
  }
  return current;
}
