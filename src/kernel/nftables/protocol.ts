/** The parts of the nf_tables netlink protocol that more than one file needs. */
import { Writer } from "../netlink/message.ts";

export const TABLE = "holdfast";
export const INET = 1;

const NLMSG_SEQ_OFFSET = 8;
const SUBSYSTEM = 10;
const type = (number: number): number => (SUBSYSTEM << 8) | number;

export const NFT = {
  newTable: type(0),
  getTable: type(1),
  deleteTable: type(2),
  newChain: type(3),
  getChain: type(4),
  deleteChain: type(5),
  newRule: type(6),
  getRule: type(7),
  deleteRule: type(8),
  newSet: type(9),
  getSet: type(10),
  deleteSet: type(11),
  newElements: type(12),
  getElements: type(13),
  deleteElements: type(14),
  newGeneration: type(15),
  getGeneration: type(16),
} as const;

/** Every kind of message names its table first. Rules name their chain second, as sets and elements name their set. */
export const [TABLE_NAME, OWNER_NAME, CHAIN_NAME] = [1, 2, 3];

export const NFTA_LIST_ELEM = 1;
export const NFTA_DATA_VALUE = 1;

/** The kernel puts a free number in place of `%d`. */
export const ANONYMOUS_SET = "__set%d";

export const HOOKS = ["prerouting", "input", "forward", "output", "postrouting"] as const;

export const familyHeader = (family: number = INET): Uint8Array => Uint8Array.of(family, 0, 0, 0);

/** Messages about our table that the kernel applies all together or not at all. */
export class Transaction {
  private readonly writer = new Writer().message(0x10, 0, Uint8Array.of(0, 0, 0, SUBSYSTEM));
  private readonly subjects = new Map<number, () => string>();
  /** The kernel quotes a message's sequence number when it refuses it. */
  nextSequence = 1;

  get length(): number {
    return this.writer.length;
  }

  /** Says what the next message makes, in case it is refused. */
  describeNext(subject: () => string): this {
    this.subjects.set(this.nextSequence, subject);
    return this;
  }

  subjectOf(sequence: number): string | undefined {
    return this.subjects.get(sequence)?.();
  }

  add(kind: number, flags: number, attributes?: (writer: Writer) => void): this {
    const start = this.writer.length;
    this.writer.message(kind, flags, familyHeader(), (writer) => {
      writer.text(TABLE_NAME, TABLE);
      attributes?.(writer);
    });
    this.writer.buffer.writeUInt32LE(this.nextSequence++, start + NLMSG_SEQ_OFFSET);
    return this;
  }

  finish(): Buffer {
    return this.writer.message(0x11, 0, Uint8Array.of(0, 0, 0, SUBSYSTEM)).finish();
  }
}
