import { Attributes } from "../netlink/message.ts";
import { type MonitorHandlers, NetlinkMonitor } from "../netlink/monitor.ts";
import { NETLINK_NETFILTER } from "../netlink/socket.ts";
import { BPF, type Instruction, ifEqual, PASS } from "../socket-filter.ts";
import {
  NFPROTO_INET,
  NFT_MSG_DELCHAIN,
  NFT_MSG_DELRULE,
  NFT_MSG_DELSET,
  NFT_MSG_DELSETELEM,
  NFT_MSG_NEWCHAIN,
  NFT_MSG_NEWGEN,
  NFT_MSG_NEWRULE,
  NFT_MSG_NEWSET,
  NFT_MSG_NEWSETELEM,
  NFTA_CHAIN_NAME,
  NFTA_RULE_CHAIN,
  NFTA_SET_NAME,
  NFTA_TABLE_NAME,
  TABLE,
} from "./protocol.ts";

const NFNLGRP_NFTABLES = 7;

export interface TableEdit {
  readonly set?: string | undefined;
  readonly chain?: string | undefined;
}

export interface NftHandlers {
  /** Another process changed that part of our table; or, with no target, the table itself. */
  edited(target?: TableEdit): void;
  /** Ends each transaction of another process, on any table, and names the process. */
  committed(culprit: string): void;
  overflow(): void;
}

const SET_KINDS: readonly number[] = [NFT_MSG_NEWSET, NFT_MSG_DELSET, NFT_MSG_NEWSETELEM, NFT_MSG_DELSETELEM];

const NLMSG_TYPE_OFFSET = 4;
/** After the netlink header, the family header and the header of the first attribute. */
const TABLE_NAME_OFFSET = 24;
/** About as many as the kernel packs into one buffer, and few enough for net.core.optmem_max at its old default. */
const MESSAGES_EXAMINED = 72;

/**
 * Passes the end of each transaction, and buffers in which some message may be about our table. Without it, a large
 * change to somebody else's table would overflow the queue, and we would have to read all of ours again.
 * Classic BPF has no loops, so the step from one message to the next is repeated.
 */
function ourTableFilter(): Instruction[] {
  const step: Instruction[] = [
    { code: BPF.LD_W_IND, k: TABLE_NAME_OFFSET },
    ...ifEqual(Buffer.from(TABLE).readUInt32BE(), PASS),
    // Adds the message's length to X. It is little-endian, so its two bytes are swapped first.
    { code: BPF.LD_H_IND, k: 0 },
    { code: BPF.ALU_MUL_K, k: 0x10001 },
    { code: BPF.ALU_RSH_K, k: 8 },
    { code: BPF.ALU_AND_K, k: 0xffff },
    { code: BPF.ALU_ADD_X },
    { code: BPF.MISC_TAX },
  ];
  return [
    { code: BPF.LD_H_ABS, k: NLMSG_TYPE_OFFSET },
    ...ifEqual(Buffer.from(Uint16Array.of(NFT_MSG_NEWGEN).buffer).readUInt16BE(), PASS),
    { code: BPF.LDX_IMM, k: 0 },
    ...Array.from({ length: MESSAGES_EXAMINED }, () => step).flat(),
    PASS,
  ];
}

export function watchNftables(handlers: NftHandlers): Disposable {
  const listener: MonitorHandlers = {
    overflow: handlers.overflow,
    message({ type, body }) {
      const attributes = new Attributes(body, 4);
      if (type === NFT_MSG_NEWGEN) {
        const NFTA_GEN_PROC_PID = 2;
        const NFTA_GEN_PROC_NAME = 3;
        handlers.committed(`${attributes.text(NFTA_GEN_PROC_NAME)} (pid ${attributes.u32be(NFTA_GEN_PROC_PID)})`);
        return;
      }
      if (body[0] !== NFPROTO_INET || attributes.text(NFTA_TABLE_NAME) !== TABLE) return;
      if (SET_KINDS.includes(type)) handlers.edited({ set: attributes.text(NFTA_SET_NAME) });
      else if (type === NFT_MSG_NEWRULE || type === NFT_MSG_DELRULE)
        handlers.edited({ chain: attributes.text(NFTA_RULE_CHAIN) });
      else if (type === NFT_MSG_NEWCHAIN || type === NFT_MSG_DELCHAIN)
        handlers.edited({ chain: attributes.text(NFTA_CHAIN_NAME) });
      else handlers.edited();
    },
  };
  return new NetlinkMonitor(NETLINK_NETFILTER, [NFNLGRP_NFTABLES], listener, ourTableFilter());
}
