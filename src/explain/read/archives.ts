import { promisify } from "node:util";
import yauzl, { type Entry, type Options, type ZipFile } from "yauzl";
import type { ByteReader, Bytes } from "./bytes.ts";

export interface Member {
  readonly name: string;
  /** Good only until the next member is asked for. */
  readonly content: Bytes;
}

const BLOCK = 512;
const LONGEST_HEADER = 1024 * 1024;

const field = (block: Buffer, start: number, length: number): string =>
  block.toString("utf8", start, start + length).split("\0", 1)[0] ?? "";

export const isZip = (head: Buffer): boolean => /^504b(?:0304|0506)/.test(head.toString("hex", 0, 4));

/** By checksum, since the oldest tar format has no magic number. */
export function isTar(head: Buffer): boolean {
  if (head.length < BLOCK) return false;
  let sum = 0;
  for (let index = 0; index < BLOCK; index++) sum += index >= 148 && index < 156 ? 32 : (head[index] ?? 0);
  return sum === Number.parseInt(field(head, 148, 8), 8);
}

/** The regular files of a ustar, pax or GNU archive. Links only repeat them, and are passed over. */
export async function* tarMembers(input: ByteReader): AsyncGenerator<Member> {
  let longName: string | undefined;
  let longSize: string | undefined;
  while ((await input.peek(1)).length > 0) {
    const header = await input.read(BLOCK);
    if (header.every((byte) => byte === 0)) continue;
    const size = longSize ? Number(longSize) : sizeOf(header);
    if (!isTar(header) || !(size >= 0)) throw new Error("a tar header is damaged");
    const end = input.position + Math.ceil(size / BLOCK) * BLOCK;
    const type = field(header, 156, 1);
    if (type === "L" || type === "x") {
      if (size > LONGEST_HEADER) throw new Error("a tar header is too long");
      const text = field(await input.read(size), 0, size);
      longName = type === "L" ? text : /^\d+ path=(.*)$/m.exec(text)?.[1];
      longSize = type === "L" ? undefined : /^\d+ size=(\d+)$/m.exec(text)?.[1];
    } else if (type !== "K") {
      const prefix = field(header, 257, 6) === "ustar" ? field(header, 345, 155) : "";
      const name = longName ?? [prefix, field(header, 0, 100)].filter(Boolean).join("/");
      longName = longSize = undefined;
      if (["", "0", "7"].includes(type)) yield { name: name.replace(/^\.\//, ""), content: input.take(size) };
    }
    await input.skipTo(end);
  }
}

function sizeOf(header: Buffer): number {
  return header[124] === 0x80 ? Number(header.readBigUInt64BE(128)) : Number.parseInt(field(header, 124, 12), 8);
}

/** The files of a zip, given by its path or its content. */
export async function* zipMembers(source: string | Buffer): AsyncGenerator<Member> {
  // Names are only ever shown, so one such as ../x needs no refusing.
  const options: Options = { lazyEntries: true, autoClose: false, decodeStrings: false };
  const zip = await (typeof source === "string"
    ? promisify<string, Options, ZipFile>(yauzl.open)(source, options)
    : promisify<Buffer, Options, ZipFile>(yauzl.fromBuffer)(source, options));
  try {
    for (let entry = await nextEntry(zip); entry; entry = await nextEntry(zip)) {
      const name = entry.fileName.toString().replaceAll("\\", "/");
      if (!name.endsWith("/")) yield { name, content: zipContent(zip, entry) };
    }
  } finally {
    zip.close();
  }
}

function nextEntry(zip: ZipFile): Promise<Entry | undefined> {
  return new Promise((resolve, reject) => {
    for (const event of ["entry", "end", "error"]) zip.removeAllListeners(event);
    zip.on("entry", resolve).on("end", resolve).on("error", reject).readEntry();
  });
}

async function* zipContent(zip: ZipFile, entry: Entry): Bytes {
  if (entry.isEncrypted()) throw new Error("it is encrypted");
  yield* await new Promise<Bytes>((resolve, reject) =>
    zip.openReadStream(entry, (error, stream) => (error ? reject(error) : resolve(stream))),
  );
}
