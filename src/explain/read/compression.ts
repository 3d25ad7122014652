import { createGunzip } from "node:zlib";
import { Decompress } from "fzstd";
import { LIMITS } from "../limits.ts";
import type { ByteReader, Bytes } from "./bytes.ts";
import { unxz } from "./xz.ts";

export type Compression = "gzip" | "xz" | "zstd";

export function compressionOf(head: Buffer): Compression | undefined {
  const magic = head.toString("hex", 0, 6);
  if (magic.startsWith("1f8b")) return "gzip";
  if (magic === "fd377a585a00") return "xz";
  // pzstd starts with a skippable frame.
  return /^(?:28b52ffd|5.2a4d18)/.test(magic) ? "zstd" : undefined;
}

export function decompress(kind: Compression, input: ByteReader): Bytes {
  return { gzip: gunzip, xz: unxz, zstd: unzstd }[kind](input);
}

/** Fed by hand, since a piped stream that fails throws away what it had already decoded. */
async function* gunzip(input: ByteReader): Bytes {
  const stream = createGunzip({ chunkSize: 256 * 1024 });
  const output: Buffer[] = [];
  stream.on("data", (part: Buffer) => output.push(part));
  const finished = new Promise<Error | undefined>((resolve) => stream.on("error", resolve).on("end", resolve));
  let resume = (): void => {};
  void finished.then(() => resume());
  try {
    for await (const slice of slices(input, 16 * 1024)) {
      if (stream.destroyed || stream.readableEnded) break;
      await new Promise<void>((resolve) => {
        resume = resolve;
        stream.write(slice, () => resolve());
      });
      yield* output.splice(0);
    }
    stream.end();
    const error = await finished;
    yield* output.splice(0);
    if (error) throw error;
  } finally {
    stream.destroy();
  }
}

async function* unzstd(input: ByteReader): Bytes {
  if (zstdWindow(await input.peek(18)) > LIMITS.zstdWindowBytes) throw new Error("its zstd window is over 128 MiB");
  const output: Uint8Array[] = [];
  const decoder = new Decompress((part) => output.push(part));
  // Four bytes can stand for 128 KiB, so only small slices keep one step's output small.
  for await (const slice of slices(input, 1024)) {
    decoder.push(slice);
    yield* output.splice(0);
  }
  decoder.push(new Uint8Array(), true);
  yield* output;
}

/** The memory that a frame asks its decoder for (RFC 8878, 3.1.1.1). */
function zstdWindow(head: Buffer): number {
  if (head[0] !== 0x28 || head.length < 18) return 0;
  const flags = head.readUInt8(4);
  if ((flags & 0x20) === 0) return 2 ** (10 + (head.readUInt8(5) >> 3));
  const sizeAt = 5 + ([0, 1, 2, 4][flags & 3] ?? 0);
  if (flags >> 6 === 3) return Number(head.readBigUInt64LE(sizeAt));
  return flags >> 6 === 2 ? head.readUInt32LE(sizeAt) : 0;
}

async function* slices(input: ByteReader, size: number): Bytes {
  for await (const part of input.take()) {
    for (let start = 0; start < part.length; start += size) yield part.subarray(start, start + size);
  }
}
