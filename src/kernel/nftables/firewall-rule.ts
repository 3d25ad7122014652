/** Runs one compiled nftables rule on a sample packet. What it does not understand makes the outcome uncertain. */
import type { Family } from "../../model/address.ts";
import { socketFamily } from "../netlink/family.ts";
import { type Attributes, align, words } from "../netlink/message.ts";

export interface LinkName {
  readonly name: string;
  readonly index: number;
}

export interface SamplePacket {
  readonly family: Family;
  readonly inputLink: LinkName;
  readonly outputLink: LinkName;
  /** The first of a connection, or else untracked. */
  readonly tracked: boolean;
  readonly network: Buffer;
  /** A UDP header. */
  readonly transport: Buffer;
}

type Verdict = { verdict: "accept" | "drop" | "return" } | { verdict: "jump" | "goto"; chain: string };
export type Step = Verdict & { certain: boolean };
export type Lookup = (set: string, key: (length: number) => Buffer) => Attributes | undefined;

const HARMLESS = ["counter", "log", "notrack", "objref"];

/** Gives `undefined` if the rule does not match, or decides nothing. */
export function evaluateRule(
  expressions: readonly Attributes[],
  packet: SamplePacket,
  lookup: Lookup,
): Step | undefined {
  const registers = Buffer.alloc(160);
  const at = (register = 0): number => (register < 8 ? register * 16 : (register - 4) * 4);
  const read = (register: number | undefined, length: number): Buffer =>
    registers.subarray(at(register), at(register) + length);
  let known = true;
  let certain = true;
  for (const expression of expressions) {
    const [name = "", data] = [expression.text(1), expression.nested(2)];
    const value = (type: number): Buffer => data.nested(type).bytes(1) ?? Buffer.alloc(0);
    let holds: boolean | undefined = true;
    let verdict: Verdict | undefined;
    if (["meta", "ct", "payload", "fib"].includes(name)) {
      if (data.bytes(1) === undefined) continue;
      const loaded = load(name, data, packet);
      known &&= loaded !== undefined;
      if (loaded)
        registers.fill(0, at(data.u32be(1)), at(data.u32be(1)) + align(loaded.length)).set(loaded, at(data.u32be(1)));
      continue;
    }
    if (name === "bitwise") {
      const [mask, flip] = [value(4), value(5)];
      known &&= mask.length > 0;
      registers.set(
        read(data.u32be(1), mask.length).map((byte, index) => (byte & (mask[index] ?? 0)) ^ (flip[index] ?? 0)),
        at(data.u32be(2)),
      );
      continue;
    }
    if (name === "cmp") {
      const order = Buffer.compare(read(data.u32be(1), value(3).length), value(3));
      holds = [order === 0, order !== 0, order < 0, order <= 0, order > 0, order >= 0][data.u32be(2) ?? 0];
    } else if (name === "range") {
      const subject = read(data.u32be(1), value(3).length);
      holds = (subject.compare(value(3)) >= 0 && subject.compare(value(4)) <= 0) === (data.u32be(2) === 0);
    } else if (name === "lookup") {
      const isVerdictMap = data.u32be(3) === 0;
      if (!known && isVerdictMap) return { verdict: "accept", certain: false };
      const element = known ? lookup(data.text(1) ?? "", (length) => read(data.u32be(2), length)) : undefined;
      holds = (element !== undefined) === !(data.u32be(5) ?? 0);
      if (isVerdictMap) verdict = verdictOf(element?.nested(2));
    } else if (name === "match") holds = legacyMatch(data.text(1), data.bytes(3), packet);
    else if (name === "immediate") verdict = verdictOf(data.nested(2));
    else if (name === "reject" || (name === "target" && data.text(1) === "REJECT")) verdict = { verdict: "drop" };
    else if (name === "queue") return { verdict: "accept", certain: false };
    else if (name !== "target" && !HARMLESS.includes(name)) holds = undefined;

    if (!known || holds === undefined) certain = false;
    else if (!holds) return undefined;
    known = true;
    if (verdict) return { ...verdict, certain };
  }
  return undefined;
}

function load(name: string, data: Attributes, packet: SamplePacket): Uint8Array | undefined {
  const key = data.u32be(2) ?? 0;
  const linkName = (text: string): Buffer => Buffer.from(text.padEnd(16, "\0"));
  if (name === "payload") {
    const [start, length] = [data.u32be(3) ?? 0, data.u32be(4) ?? 0];
    const bytes = [undefined, packet.network, packet.transport][key]?.subarray(start, start + length);
    return bytes?.length === length ? bytes : undefined;
  }
  // The state, and the status.
  if (name === "ct") return [words(packet.tracked ? 8 : 64), undefined, words(0)][key];
  const meta: Record<number, Uint8Array> = {
    3: words(0), // mark
    4: words(packet.inputLink.index),
    5: words(packet.outputLink.index),
    6: linkName(packet.inputLink.name),
    7: linkName(packet.outputLink.name),
    15: words(socketFamily(packet.family)),
    16: words(17), // transport protocol
    19: words(0), // packet type: for this host
  };
  return name === "meta" ? meta[key] : undefined;
}

/** The iptables matches that iptables-nft does not translate. */
function legacyMatch(name: string | undefined, info: Buffer | undefined, packet: SamplePacket): boolean | undefined {
  const port = packet.transport.readUInt16BE(2);
  if (name === "comment") return true;
  if (name === "udp" && info && info.readUInt16LE(0) === 0 && info[8] === 0) {
    return info.readUInt16LE(4) <= port && port <= info.readUInt16LE(6);
  }
  if (name === "mark" && info) return (info.readUInt32LE(0) === 0) !== (info[8] === 1);
  // Offsets in struct xt_conntrack_mtinfo3.
  const MATCH_FLAGS_OFFSET = 146;
  const INVERT_FLAGS_OFFSET = 148;
  const STATE_MASK_OFFSET = 150;
  const XT_CONNTRACK_STATE = 1;
  const XT_CONNTRACK_STATE_NEW = 8;
  const XT_CONNTRACK_STATE_UNTRACKED = 256;
  if (
    name === "conntrack" &&
    info &&
    info.length > STATE_MASK_OFFSET + 1 &&
    info.readUInt16LE(MATCH_FLAGS_OFFSET) & XT_CONNTRACK_STATE
  ) {
    const inState =
      (info.readUInt16LE(STATE_MASK_OFFSET) &
        (packet.tracked ? XT_CONNTRACK_STATE_NEW : XT_CONNTRACK_STATE_UNTRACKED)) !==
      0;
    const holds = inState !== Boolean(info.readUInt16LE(INVERT_FLAGS_OFFSET) & XT_CONNTRACK_STATE);
    return holds && info.readUInt16LE(MATCH_FLAGS_OFFSET) & 0xfff & ~XT_CONNTRACK_STATE ? undefined : holds;
  }
  return undefined;
}

function verdictOf(data: Attributes | undefined): Verdict | undefined {
  const verdict = data?.nested(2);
  const [code, chain = ""] = [verdict?.bytes(1)?.readInt32BE(), verdict?.text(2)];
  if (code === -3 || code === -4) return { verdict: code === -3 ? "jump" : "goto", chain };
  if (code === 0 || code === 1) return { verdict: code === 0 ? "drop" : "accept" };
  return code === -5 ? { verdict: "return" } : undefined;
}
