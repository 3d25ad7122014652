/** The netlink wire format. Headers are in the machine's byte order; every platform we build for is little-endian. */

export const NLM_F_REQUEST = 0x1;
export const NLM_F_ACK = 0x4;
export const NLM_F_REPLACE = 0x100;
export const NLM_F_EXCL = 0x200;
export const NLM_F_DUMP = 0x300;
export const NLM_F_CREATE = 0x400;
export const NLM_F_APPEND = 0x800;

export const NLMSG_HDRLEN = 16;
export const NLA_F_NESTED = 0x8000;

export const align = (length: number): number => (length + 3) & ~3;

/** Uses Node.js's buffer pool, because a separate allocation for each message costs more than sending it. */
const zeroed = (length: number): Buffer => Buffer.allocUnsafe(length).fill(0);

/** Builds one message or several in a buffer that grows. */
export class Writer {
  buffer: Buffer = zeroed(256);
  length = 0;

  /** `header` is the fixed part that comes before the attributes. */
  message(type: number, flags: number, header: Uint8Array, attributes?: (writer: this) => void): this {
    const start = this.reserve(NLMSG_HDRLEN);
    this.raw(header);
    attributes?.(this);
    this.buffer.writeUInt32LE(this.length - start, start);
    this.buffer.writeUInt16LE(type, start + 4);
    this.buffer.writeUInt16LE(flags | NLM_F_REQUEST, start + 6);
    return this;
  }

  nested(type: number, content: (writer: this) => void): this {
    const start = this.begin(type | NLA_F_NESTED);
    content(this);
    return this.end(start);
  }

  /** Opens an attribute whose content is written by hand. */
  begin(type: number): number {
    const start = this.reserve(4);
    this.buffer.writeUInt16LE(type, start + 2);
    return start;
  }

  /** `padding` is how many of the last bytes reserved are not content. */
  end(start: number, padding = 0): this {
    this.buffer.writeUInt16LE(this.length - start - padding, start);
    return this;
  }

  bytes(type: number, value: Uint8Array): this {
    const start = this.begin(type);
    this.raw(value);
    return this.end(start, align(value.length) - value.length);
  }

  text(type: number, value: string): this {
    return this.bytes(type, Buffer.from(`${value}\0`));
  }

  u8(type: number, value: number): this {
    return this.bytes(type, Uint8Array.of(value));
  }

  u32(type: number, value: number): this {
    return this.bytes(type, words(value));
  }

  u16be(type: number, value: number): this {
    return this.bytes(type, Uint8Array.of(value >> 8, value));
  }

  u32be(type: number, value: number): this {
    return this.bytes(type, words(value).reverse());
  }

  raw(value: Uint8Array): this {
    const start = this.reserve(value.length);
    this.buffer.set(value, start);
    return this;
  }

  /** Adds zeroed, aligned room and gives its offset. It may replace `buffer`. */
  reserve(length: number): number {
    const start = this.length;
    this.length += align(length);
    if (this.length > this.buffer.length) {
      const larger = Buffer.alloc(this.length * 2);
      larger.set(this.buffer);
      this.buffer = larger;
    }
    return start;
  }

  finish(): Buffer {
    return this.buffer.subarray(0, this.length);
  }
}

export function message(
  type: number,
  flags: number,
  header: Uint8Array,
  attributes?: (writer: Writer) => void,
): Buffer {
  return new Writer().message(type, flags, header, attributes).finish();
}

/** 32-bit values in the machine's byte order. */
export function words(...values: number[]): Uint8Array {
  const bytes = Buffer.allocUnsafe(4 * values.length);
  for (let index = 0; index < values.length; index++) bytes.writeUInt32LE((values[index] ?? 0) >>> 0, 4 * index);
  return bytes;
}

export interface Message {
  readonly type: number;
  readonly flags: number;
  readonly sequence: number;
  /** The socket whose request caused this; 0 for the kernel's own doing. */
  readonly portId: number;
  /** A view of the receive buffer: copy whatever must outlive the callback. */
  readonly body: Buffer;
}

export function* messagesIn(data: Buffer): Generator<Message> {
  for (let offset = 0; offset + NLMSG_HDRLEN <= data.length; ) {
    const length = data.readUInt32LE(offset);
    if (length < NLMSG_HDRLEN) return;
    yield {
      type: data.readUInt16LE(offset + 4),
      flags: data.readUInt16LE(offset + 6),
      sequence: data.readUInt32LE(offset + 8),
      portId: data.readUInt32LE(offset + 12),
      body: data.subarray(offset + NLMSG_HDRLEN, offset + length),
    };
    offset += align(length);
  }
}

export function eachAttribute(data: Buffer, start: number, visit: (type: number, value: Buffer) => void): void {
  for (let offset = start; offset + 4 <= data.length; ) {
    const length = data.readUInt16LE(offset);
    if (length < 4) return;
    visit(data.readUInt16LE(offset + 2) & 0x3fff, data.subarray(offset + 4, offset + length));
    offset += align(length);
  }
}

/** Most of a message is never looked at, so it notes only where each attribute starts. */
export class Attributes {
  private readonly starts: (number | undefined)[] = [];

  constructor(
    private readonly data: Buffer | undefined,
    start = 0,
  ) {
    for (let offset = start; data && offset + 4 <= data.length; ) {
      const length = data.readUInt16LE(offset);
      if (length < 4) return;
      this.starts[data.readUInt16LE(offset + 2) & 0x3fff] = offset;
      offset += align(length);
    }
  }

  bytes(type: number): Buffer | undefined {
    const start = this.starts[type];
    return start === undefined ? undefined : this.data?.subarray(start + 4, start + this.data.readUInt16LE(start));
  }

  nested(type: number): Attributes {
    return new Attributes(this.bytes(type));
  }

  text(type: number): string | undefined {
    return this.bytes(type)?.toString().split("\0", 1)[0];
  }

  u8(type: number): number | undefined {
    return this.bytes(type)?.readUInt8();
  }

  u32(type: number): number | undefined {
    return this.bytes(type)?.readUInt32LE();
  }

  u16be(type: number): number | undefined {
    return this.bytes(type)?.readUInt16BE();
  }

  u32be(type: number): number | undefined {
    return this.bytes(type)?.readUInt32BE();
  }
}
