import { ProblemError } from "../../model/errors.ts";
import { CREATE } from "../netlink/message.ts";
import { NETLINK_NETFILTER, NetlinkError, NetlinkSocket } from "../netlink/socket.ts";
import { declareChain, declareSet, writeChain } from "./declarations.ts";
import { type ElementChange, encodeChanges, takeChanges } from "./element-changes.ts";
import { widthOf } from "./elements.ts";
import { CHAIN_NAME, NFT, OWNER_NAME, Transaction } from "./protocol.ts";
import {
  ALIEN,
  type FoundChain,
  type FoundSet,
  readElements,
  readGeneration,
  readOwnChains,
  readRuleDigests,
  readSets,
  readTable,
} from "./reader.ts";
import type { RuleMemory } from "./rule-memory.ts";
import type { ChainSpec, DesiredSet, Ruleset } from "./ruleset.ts";

const SOCKET_BYTES = 64 << 20;
/** The most that replacing one element takes on the wire. */
const ELEMENT_BYTES = 320;
/** Declarations beyond this go into another transaction, which bounds memory. */
const DECLARATION_BYTES = 2 << 20;
/** Sets that nothing reaches yet are filled in pieces, which bounds memory. */
const FILL_PIECE = 4000;
/** Smaller transactions take less time than a trip to another thread. */
const BACKGROUND_BYTES = 16 << 10;

/** What the kernel holds in a chain: the spec that we wrote, nothing, or something else. */
type ChainState = ChainSpec | "empty" | "unknown";
type NamedChain = readonly [name: string, spec: ChainSpec];
/** Messages that must not be split between transactions. */
type Declaration = (transaction: Transaction) => void;

/** Makes the kernel's table match a `Ruleset`. One commit runs at a time, and nothing is rendered during it. */
export class NftTable {
  private readonly socket = new NetlinkSocket(NETLINK_NETFILTER);
  private readonly capacity = this.socket.enlarge(SOCKET_BYTES);
  private sets = new Map<string, DesiredSet | "unwanted">();
  private chains = new Map<string, ChainState>();
  /** The sets to read again before the next commit. Chains are read whenever this is present. */
  private doubt: Set<string> | "all" | undefined = "all";
  private generation = 0;
  private transactions = 0;

  constructor(
    private readonly ruleset: Ruleset,
    private readonly memory: RuleMemory,
  ) {}

  /** Someone else may have changed that set or chain; or, given neither, anything. */
  suspect(target?: { readonly set?: string | undefined; readonly chain?: string | undefined }): void {
    // Their edit may have landed between our write and our reading it back.
    if (target?.chain) this.memory.forget(target.chain);
    if (!target) this.doubt = "all";
    else if (this.doubt !== "all") this.doubt = (this.doubt ?? new Set<string>()).add(target.set ?? "");
  }

  /** Whether any transaction but ours has happened since the table was last read in full. */
  othersHaveWritten(): boolean {
    return readGeneration(this.socket) !== this.generation;
  }

  /** Gives how many transactions it took. After a failure, the next commit reads the kernel again. */
  async commit(): Promise<number> {
    const { ruleset } = this;
    const [doubt, before] = [this.doubt, this.transactions];
    const reshaped = ruleset.reshaped || doubt !== undefined;
    this.doubt = undefined;
    ruleset.reshaped = false;
    try {
      if (doubt) await this.read(doubt);
      if (reshaped) await this.commitShape();
      else await this.applyElements(this.takePending());
    } catch (error) {
      this.doubt = "all";
      throw error;
    }
    return this.transactions - before;
  }

  private async commitShape(): Promise<void> {
    const newSets = [...this.ruleset.sets.values()].filter((set) => !this.sets.has(set.name));
    for (const set of this.ruleset.sets.values()) {
      // A set that was dropped and defined again between two commits still has its old elements.
      if (this.sets.has(set.name) && this.sets.get(set.name) !== set) await this.observe(set);
    }
    for (const set of newSets) set.observe(new Map());
    const filling = takeChanges(newSets);
    const changes = this.takePending();
    const stale = [...this.ruleset.chains].filter(([name, spec]) => !sameChain(this.chains.get(name), spec));
    const unreached = ([name, { hook }]: NamedChain): boolean =>
      !hook && (this.chains.get(name) ?? "empty") === "empty";
    const newChains = stale.filter(unreached);
    // Base chains go last, so that no packet meets a half-built table.
    const rewritten = stale.filter((chain) => !unreached(chain)).sort(([, a], [, b]) => +!!a.hook - +!!b.hook);

    await this.declare([
      ...newSets.map(
        ({ name, spec }): Declaration =>
          (transaction) =>
            declareSet(transaction, name, spec),
      ),
      ...newChains.map(
        ([name, spec]): Declaration =>
          (transaction) =>
            declareChain(transaction, name, spec),
      ),
      ...newChains.map(writing),
    ]);
    for (const set of this.ruleset.sets.values()) this.sets.set(set.name, set);
    await this.applyElements(filling, FILL_PIECE);
    await this.applyElements(changes);
    await this.declare(rewritten.map(writing));
    await this.collectGarbage();
    await this.rememberRules(stale);
  }

  private takePending(): ElementChange[] {
    const changes = takeChanges([...this.ruleset.touched]);
    this.ruleset.touched.clear();
    return changes;
  }

  private async read(doubt: Set<string> | "all"): Promise<void> {
    if (doubt === "all") this.generation = readGeneration(this.socket);
    let table = readTable(this.socket);
    let sets = table ? await readSets(this.socket) : [];
    if (!sets.every((found) => fits(found, this.ruleset.sets.get(found.name)))) {
      // A set cannot change its type while rules use it.
      await this.send("delete the table", new Transaction().add(NFT.deleteTable, 0).finish());
      [table, sets] = [undefined, []];
    }
    if (!table || table.dormant) {
      const FLAGS = 2;
      const awake = new Transaction().add(NFT.newTable, CREATE, (writer) => writer.u32be(FLAGS, 0));
      await this.send("create the table", awake.finish());
    }
    const named = sets.filter(({ anonymous }) => !anonymous);
    this.sets = new Map(named.map(({ name }) => [name, this.ruleset.sets.get(name) ?? "unwanted"]));
    for (const set of this.sets.values()) {
      if (set !== "unwanted" && (doubt === "all" || doubt.has(set.name))) await this.observe(set);
    }
    await this.readChainStates(table ? table.use - named.length : 0);
  }

  private async observe(set: DesiredSet): Promise<void> {
    if (set.spec.dynamicSize) return;
    const actual = await readElements(this.socket, set);
    if ([...actual.keys()].some((key) => key.includes(ALIEN))) {
      await this.sendEach("empty a set", NFT.deleteElements, OWNER_NAME, [set.name]);
      actual.clear();
    }
    set.observe(actual);
  }

  private async readChainStates(count: number): Promise<void> {
    const digests = await readRuleDigests(this.socket);
    const found = await readOwnChains(this.socket, new Set([...this.ruleset.chains.keys(), ...digests.keys()]), count);
    this.chains = new Map();
    for (const { name, hook, anonymous } of found) {
      if (anonymous) continue;
      const [spec, digest] = [this.ruleset.chains.get(name), digests.get(name)];
      if (spec && !sameHook(hook, spec)) {
        await this.sendEach("delete a chain", NFT.deleteChain, CHAIN_NAME, [name]);
      } else if (spec && hook?.accepts !== false && this.memory.matches(name, spec, digest)) {
        this.chains.set(name, spec);
      } else {
        this.chains.set(name, digest ? "unknown" : "empty");
      }
    }
  }

  private async rememberRules(written: readonly NamedChain[]): Promise<void> {
    const ONE_BY_ONE = 8;
    const all = written.length > ONE_BY_ONE ? await readRuleDigests(this.socket) : undefined;
    for (const [name, spec] of written) {
      this.memory.remember(name, spec, (all ?? (await readRuleDigests(this.socket, name))).get(name));
      this.chains.set(name, spec);
    }
    if (written.length > 0) this.memory.save();
  }

  /** Before Linux 6.2 these steps cannot share a transaction. */
  private async collectGarbage(): Promise<void> {
    const chains = [...this.chains.keys()].filter((name) => !this.ruleset.chains.has(name));
    const sets = [...this.sets.keys()].filter((name) => !this.ruleset.sets.has(name));
    await this.sendEach("empty old chains", NFT.deleteRule, OWNER_NAME, chains);
    await this.sendEach("delete old sets", NFT.deleteSet, OWNER_NAME, sets);
    await this.sendEach("delete old chains", NFT.deleteChain, CHAIN_NAME, chains);
    for (const name of sets) this.sets.delete(name);
    for (const name of chains) {
      this.chains.delete(name);
      this.memory.forget(name);
    }
  }

  private async applyElements(changes: readonly ElementChange[], piece = Number.POSITIVE_INFINITY): Promise<void> {
    const limit = Math.min(piece, Math.floor(this.capacity / ELEMENT_BYTES));
    for (const transaction of encodeChanges(changes, limit)) await this.send("change set elements", transaction);
  }

  private async declare(declarations: readonly Declaration[]): Promise<void> {
    let transaction = new Transaction();
    for (const [index, declaration] of declarations.entries()) {
      declaration(transaction);
      const full = transaction.length >= Math.min(DECLARATION_BYTES, this.capacity / 2);
      if (!full && index < declarations.length - 1) continue;
      try {
        // Always in the background, since the kernel may have to load a module.
        await this.socket.requestInBackground("write rules to nftables", transaction.finish());
      } catch (error) {
        throw error instanceof NetlinkError ? refusal(error, transaction.subjectOf(error.sequence)) : error;
      }
      this.count();
      transaction = new Transaction();
    }
  }

  private async sendEach(what: string, kind: number, attribute: number, names: readonly string[]): Promise<void> {
    const PIECE = 500;
    for (let start = 0; start < names.length; start += PIECE) {
      const transaction = new Transaction();
      for (const name of names.slice(start, start + PIECE)) {
        transaction.add(kind, 0, (writer) => writer.text(attribute, name));
      }
      await this.send(what, transaction.finish());
    }
  }

  private async send(what: string, transaction: Buffer): Promise<void> {
    if (transaction.length < BACKGROUND_BYTES) this.socket.request(`${what} in nftables`, transaction);
    else await this.socket.requestInBackground(`${what} in nftables`, transaction);
    this.count();
  }

  private count(): void {
    this.transactions++;
    this.generation++;
  }
}

function writing([name, spec]: NamedChain): Declaration {
  return (transaction) => writeChain(transaction, name, spec);
}

function refusal(error: NetlinkError, subject: string | undefined): Error {
  if (!subject) return error;
  // This is how the kernel answers when an expression, or a type of chain or set, has no module.
  return error.code === "ENOENT" || error.code === "ENOTSUP" || error.code === "EOPNOTSUPP"
    ? new ProblemError(
        "kernel-feature-missing",
        `nftables refused ${subject} with ${error.code}, as it does without its module`,
      )
    : new Error(`nftables refused ${subject} with ${error.code}`);
}

function sameChain(state: ChainState | undefined, spec: ChainSpec): boolean {
  return state === spec || JSON.stringify(state) === JSON.stringify(spec);
}

function sameHook(found: FoundChain["hook"], { hook }: ChainSpec): boolean {
  return found?.type === hook?.type && found?.name === hook?.name && found?.priority === hook?.priority;
}

function fits(found: FoundSet, wanted: DesiredSet | undefined): boolean {
  if (!wanted) return true;
  const { key, value = [], interval = false } = wanted.spec;
  const valueFits = value[0] === "verdict" || found.valueWidth === widthOf(value);
  return found.keyWidth === widthOf(key) && valueFits && found.interval === interval;
}
