import {
  Attributes,
  type Message,
  message,
  NLM_F_CREATE,
  NLM_F_DUMP,
  NLM_F_REPLACE,
  words,
} from "./netlink/message.ts";
import { ignoring, type NetlinkSocket } from "./netlink/socket.ts";

export const RTM_NEWQDISC = 36;
export const RTM_DELQDISC = 37;
const RTM_GETQDISC = 38;
const RTM_NEWTFILTER = 44;
export const RTM_DELTFILTER = 45;
const RTM_GETTFILTER = 46;

/** Where the fields of struct tcmsg are. */
const TCMSG = { ifindex: 4, handle: 8, parent: 12, attributes: 20 } as const;
const TCA_KIND = 1;
const TCA_OPTIONS = 2;
const TC_H_ROOT = 0xffffffff;
const TC_H_INGRESS = 0xfffffff1;
const TCA_TBF_PARMS = 1;
const TCA_TBF_RATE64 = 4;
const TCA_TBF_BURST = 6;
const TC_LINKLAYER_ETHERNET = 1;
const TCA_U32_SEL = 5;
const TCA_U32_ACT = 7;
const TC_U32_TERMINAL = 1;
const TCA_MIRRED_PARMS = 2;
const TCA_EGRESS_REDIR = 1;
const TC_ACT_STOLEN = 4;
const U32_MAX = 0xffffffff;
/** Of `rate.rate` in struct tc_tbf_qopt, and of `ifindex` in struct tc_mirred. */
const OFFSET = { rate: 8, mirredIfindex: 24 } as const;

/** `ffff:`, which every ingress qdisc has. */
const INGRESS_HANDLE = 0xffff0000;
/** `4846:` ("HF") marks a token bucket as ours. */
const LIMIT_HANDLE = 0x48460000;
/** Priority 1, and ETH_P_ALL in network order. */
const FIRST_FILTER_FOR_ALL_PROTOCOLS = 0x00010300;
const FIRST_ACTION = 1;

const header = (linkIndex: number, handle: number, parent: number, info = 0): Uint8Array =>
  words(0, linkIndex, handle, parent, info);

/** Where a qdisc or a filter is attached. */
export interface Qdisc {
  readonly linkIndex: number;
  readonly side: "root" | "ingress" | "other";
  /** Set if it is a rate limit of ours. */
  readonly bytesPerSecond: number | undefined;
}

export function decodeQdisc({ body }: Message): Qdisc {
  const attributes = new Attributes(body, TCMSG.attributes);
  const parent = body.readUInt32LE(TCMSG.parent);
  const isOurLimit = body.readUInt32LE(TCMSG.handle) === LIMIT_HANDLE && attributes.text(TCA_KIND) === "tbf";
  return {
    linkIndex: body.readUInt32LE(TCMSG.ifindex),
    side: parent === TC_H_ROOT ? "root" : parent === TC_H_INGRESS || parent === INGRESS_HANDLE ? "ingress" : "other",
    bytesPerSecond: isOurLimit ? rateOf(attributes.nested(TCA_OPTIONS)) : undefined,
  };
}

function rateOf(options: Attributes): number {
  const wide = options.bytes(TCA_TBF_RATE64)?.readBigUInt64LE();
  return Number(wide ?? options.bytes(TCA_TBF_PARMS)?.readUInt32LE(OFFSET.rate) ?? 0);
}

export function listQdiscs(socket: NetlinkSocket): Qdisc[] {
  return socket.dump("list qdiscs", message(RTM_GETQDISC, NLM_F_DUMP, header(0, 0, 0)), decodeQdisc);
}

/** Limits what the link sends. Bursts are a tenth of a second's worth, and packets wait about 25 ms at most. */
export function limitRate(socket: NetlinkSocket, linkIndex: number, bytesPerSecond: number): void {
  // A burst must hold a whole jumbo frame, or nothing passes.
  const burst = Math.min(Math.max(Math.ceil(bytesPerSecond / 10), 16_384), 2 ** 30);
  const queue = Math.min(burst + Math.ceil(bytesPerSecond / 40), U32_MAX);
  const parameters = words(TC_LINKLAYER_ETHERNET << 8, 0, Math.min(bytesPerSecond, U32_MAX), 0, 0, 0, queue, 0, 0);
  const flags = NLM_F_CREATE | NLM_F_REPLACE;
  const request = message(RTM_NEWQDISC, flags, header(linkIndex, LIMIT_HANDLE, TC_H_ROOT), (writer) =>
    writer.text(TCA_KIND, "tbf").nested(TCA_OPTIONS, () => {
      writer.bytes(TCA_TBF_PARMS, parameters).u32(TCA_TBF_BURST, burst);
      if (bytesPerSecond > U32_MAX) writer.bytes(TCA_TBF_RATE64, words(bytesPerSecond, bytesPerSecond / 2 ** 32));
    }),
  );
  socket.request("add a tbf qdisc", request);
}

export function removeRateLimit(socket: NetlinkSocket, linkIndex: number): void {
  const request = message(RTM_DELQDISC, 0, header(linkIndex, LIMIT_HANDLE, TC_H_ROOT));
  ignoring(["ENOENT", "EINVAL", "ENODEV"], () => socket.request("remove a tbf qdisc", request));
}

/** The index of the link that takes over whatever this one receives. It is 0 if that link has been deleted. */
export function findRedirect(socket: NetlinkSocket, linkIndex: number): number | undefined {
  const request = message(RTM_GETTFILTER, NLM_F_DUMP, header(linkIndex, 0, INGRESS_HANDLE));
  return socket.dump("list filters", request, ({ body }) => {
    const filter = new Attributes(body, TCMSG.attributes);
    if (filter.text(TCA_KIND) !== "u32") return undefined;
    const action = filter.nested(TCA_OPTIONS).nested(TCA_U32_ACT).nested(FIRST_ACTION);
    if (action.text(TCA_KIND) !== "mirred") return undefined;
    return action.nested(TCA_OPTIONS).bytes(TCA_MIRRED_PARMS)?.readUInt32LE(OFFSET.mirredIfindex);
  })[0];
}

/** Only what a link sends can be shaped, so what it receives is first sent through another link. */
export function redirectIngress(socket: NetlinkSocket, linkIndex: number, targetIndex: number): void {
  removeRedirect(socket, linkIndex);
  const qdisc = message(RTM_NEWQDISC, NLM_F_CREATE, header(linkIndex, INGRESS_HANDLE, TC_H_INGRESS), (writer) =>
    writer.text(TCA_KIND, "ingress"),
  );
  socket.request("add an ingress qdisc", qdisc);
  const place = header(linkIndex, 0, INGRESS_HANDLE, FIRST_FILTER_FOR_ALL_PROTOCOLS);
  const redirect = words(0, 0, TC_ACT_STOLEN, 0, 0, TCA_EGRESS_REDIR, targetIndex);
  const filter = message(RTM_NEWTFILTER, NLM_F_CREATE, place, (writer) =>
    writer.text(TCA_KIND, "u32").nested(TCA_OPTIONS, () => {
      writer.bytes(TCA_U32_SEL, words(TC_U32_TERMINAL, 0, 0, 0));
      writer.nested(TCA_U32_ACT, () =>
        writer.nested(FIRST_ACTION, () =>
          writer.text(TCA_KIND, "mirred").nested(TCA_OPTIONS, () => writer.bytes(TCA_MIRRED_PARMS, redirect)),
        ),
      );
    }),
  );
  socket.request("add a u32 filter with a mirred action", filter);
}

export function removeRedirect(socket: NetlinkSocket, linkIndex: number): void {
  const request = message(RTM_DELQDISC, 0, header(linkIndex, INGRESS_HANDLE, TC_H_INGRESS));
  ignoring(["ENOENT", "EINVAL", "ENODEV"], () => socket.request("remove an ingress qdisc", request));
}
