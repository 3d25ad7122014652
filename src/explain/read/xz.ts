import xz from "xz-decompress";
import type { ByteReader, Bytes } from "./bytes.ts";

/** The WebAssembly build of XZ Embedded inside xz-decompress. */
interface Decoder {
  readonly memory: { readonly buffer: ArrayBuffer };
  create_context(): number;
  destroy_context(context: number): void;
  supply_input(context: number, length: number): void;
  get_next_output(context: number): number;
}

interface Loader {
  _getModuleInstance(): Promise<void>;
  readonly _moduleInstance: { readonly exports: Decoder };
}

/** The words at the start of a context. */
const FIELD = { capacity: 0, input: 1, consumed: 2, output: 4, produced: 5 } as const;
const OK = 0;
const STREAM_END = 1;

/** A decoder's memory never shrinks, so an archive of many xz files reuses one. */
const idle: Decoder[] = [];

/**
 * The library's own stream class holds one lock for the whole process, so xz inside xz would wait for ever. Each
 * file is given a decoder of its own, which is driven directly.
 */
async function loadDecoder(): Promise<Decoder> {
  const loader = xz.XzReadableStream as unknown as Loader;
  await loader._getModuleInstance();
  return loader._moduleInstance.exports;
}

/** Every stream of an xz file, in turn. */
export async function* unxz(input: ByteReader): Bytes {
  const decoder = idle.pop() ?? (await loadDecoder());
  try {
    yield* decode(decoder, input);
  } finally {
    idle.push(decoder);
  }
}

/** Only empty input tells the decoder that no further stream follows. */
async function* decode(decoder: Decoder, input: ByteReader): Bytes {
  const context = decoder.create_context();
  // Views are made afresh, because they die whenever the decoder's memory grows.
  const fields = (): Uint32Array => new Uint32Array(decoder.memory.buffer, context, 6);
  const field = (name: keyof typeof FIELD): number => fields()[FIELD[name]] ?? 0;
  try {
    for (let status = OK; status === OK; ) {
      const part = await input.peek(field("capacity"));
      new Uint8Array(decoder.memory.buffer).set(part, field("input"));
      decoder.supply_input(context, part.length);
      status = decoder.get_next_output(context);
      const output = new Uint8Array(decoder.memory.buffer, field("output"), field("produced")).slice();
      fields()[FIELD.produced] = 0;
      await input.skipTo(input.position + field("consumed"));
      if (output.length > 0) yield output;
      else if (part.length === 0 && status !== STREAM_END) throw new Error("it ends early");
      if (status > STREAM_END) throw new Error(`its xz data is damaged or unsupported (code ${status})`);
    }
  } finally {
    decoder.destroy_context(context);
  }
}
