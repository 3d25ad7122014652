/** Classic BPF, with which the kernel drops messages before they reach a socket's queue. Loads are in network order. */
import koffi from "koffi";
import { call, type Descriptor, libc, SOL_SOCKET } from "./libc.ts";

const SO_ATTACH_FILTER = 26;

/** Opcodes, each composed of linux/filter.h's parts. A load past the end of the data drops it. */
export const BPF = {
  LD_W_ABS: 0x20,
  LD_H_ABS: 0x28,
  LD_B_ABS: 0x30,
  LD_W_IND: 0x40,
  LD_H_IND: 0x48,
  LDX_IMM: 0x01,
  ALU_ADD_X: 0x0c,
  ALU_MUL_K: 0x24,
  ALU_AND_K: 0x54,
  ALU_RSH_K: 0x74,
  JMP_JEQ_K: 0x15,
  RET_K: 0x06,
  MISC_TAX: 0x07,
} as const;

/** struct sock_filter */
export interface Instruction {
  readonly code: number;
  readonly k?: number;
  readonly jt?: number;
  readonly jf?: number;
}

export const PASS: Instruction = { code: BPF.RET_K, k: 0xffffffff };
export const DISCARD: Instruction = { code: BPF.RET_K, k: 0 };

/** Ends the program with `result` if the value last loaded is `k`. */
export const ifEqual = (k: number, result: Instruction): Instruction[] => [{ code: BPF.JMP_JEQ_K, k, jf: 1 }, result];

export function attachFilter(socket: Descriptor, instructions: readonly Instruction[]): void {
  const program = Buffer.allocUnsafeSlow(8 * instructions.length).fill(0);
  instructions.forEach(({ code, k = 0, jt = 0, jf = 0 }, index) => {
    program.writeUInt16LE(code, 8 * index);
    program.writeUInt8(jt, 8 * index + 2);
    program.writeUInt8(jf, 8 * index + 3);
    program.writeUInt32LE(k, 8 * index + 4);
  });
  const description = BigUint64Array.of(BigInt(instructions.length), koffi.address(program));
  call("filter notifications", libc.setsockopt, socket.fd, SOL_SOCKET, SO_ATTACH_FILTER, description, 16);
}
