import { Attributes } from "../netlink/message.ts";
import { type MonitorHandlers, NetlinkMonitor } from "../netlink/monitor.ts";
import { NETLINK_NETFILTER } from "../netlink/socket.ts";
import { BPF, type Instruction, ifEqual, PASS } from "../socket-filter.ts";
import { CHAIN_NAME, INET, NFT, OWNER_NAME, TABLE, TABLE_NAME } from "./protocol.ts";

const NFTABLES_GROUP = 7;

export interface NftHandlers {
  /** Another process changed that part of our table; or, with no target, the table itself. */
  edited(target?: { set?: string | undefined; chain?: string | undefined }): void;
  /** Ends each transaction of another process, on any table, and names the process. */
  committed(culprit: string): void;
  overflow(): void;
}

const SET_KINDS: readonly number[] = [NFT.newSet, NFT.deleteSet, NFT.newElements, NFT.deleteElements];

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
    ...ifEqual(Buffer.from(Uint16Array.of(NFT.newGeneration).buffer).readUInt16BE(), PASS),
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
      if (type === NFT.newGeneration) {
        const [PROCESS_ID, PROCESS_NAME] = [2, 3];
        handlers.committed(`${attributes.text(PROCESS_NAME)} (pid ${attributes.u32be(PROCESS_ID)})`);
        return;
      }
      if (body[0] !== INET || attributes.text(TABLE_NAME) !== TABLE) return;
      if (SET_KINDS.includes(type)) handlers.edited({ set: attributes.text(OWNER_NAME) });
      else if (type === NFT.newRule || type === NFT.deleteRule) handlers.edited({ chain: attributes.text(OWNER_NAME) });
      else if (type === NFT.newChain || type === NFT.deleteChain)
        handlers.edited({ chain: attributes.text(CHAIN_NAME) });
      else handlers.edited();
    },
  };
  return new NetlinkMonitor(NETLINK_NETFILTER, [NFTABLES_GROUP], listener, ourTableFilter());
}
