import { createHash } from "node:crypto";
import manifest from "../../../package.json" with { type: "json" };
import { readIfPresent, replaceFile } from "../../host/files.ts";
import type { ChainSpec } from "./ruleset.ts";

const FORMAT_VERSION = 1;

/**
 * Remembers what each chain compiled to, so that rules in the kernel can be compared with the plan without
 * decompiling them. It is only a cache: if it is lost or stale, correct chains are rewritten.
 */
export class RuleMemory {
  private compiled = new Map<string, unknown>();

  constructor(private readonly path: string) {}

  load(): void {
    try {
      const stored = JSON.parse(readIfPresent(this.path)?.toString() ?? "{}");
      this.compiled = new Map(stored.version === FORMAT_VERSION ? Object.entries(stored.chains) : []);
    } catch {
      this.compiled = new Map();
    }
  }

  matches(name: string, spec: ChainSpec, digest: string | undefined): boolean {
    return this.compiled.get(name) === pair(spec, digest);
  }

  remember(name: string, spec: ChainSpec, digest: string | undefined): void {
    this.compiled.set(name, pair(spec, digest));
  }

  forget(name?: string): void {
    if (name === undefined) this.compiled.clear();
    else this.compiled.delete(name);
  }

  save(): void {
    try {
      replaceFile(this.path, JSON.stringify({ version: FORMAT_VERSION, chains: Object.fromEntries(this.compiled) }));
    } catch {
      // A full disk must not stop a commit.
    }
  }
}

/** Another release may compile the same rules differently, so what it remembered never matches. */
function pair(spec: ChainSpec, digest: string | undefined): string {
  const source = createHash("sha256").update(JSON.stringify([manifest.version, spec]));
  return `${source.digest("base64url").slice(0, 16)} ${digest ?? "empty"}`;
}
