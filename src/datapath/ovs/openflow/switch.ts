/** What we ask of a bridge over OpenFlow. */
import { type Address, familyOf } from "../../../model/address.ts";
import { encodeMessage, type OpenFlowConnection, OpenFlowError, TYPE } from "./connection.ts";
import type { EncodedFlow, FlowChanges } from "./flow-table.ts";
import { addressHex, encodeMatch, hex, NICIRA } from "./syntax.ts";

const OFPP_ANY = "ffffffff";
const OFPTT_ALL = 0xff;
const MATCH_ALL = encodeMatch("");
const zeros = (bytes: number): string => "00".repeat(bytes);

export interface FoundFlow {
  readonly cookie: string;
  readonly instructions: string;
  readonly packets: number;
}

export async function readFlows(connection: OpenFlowConnection, table = OFPTT_ALL): Promise<FoundFlow[]> {
  const OFPMP_FLOW = "0001";
  const COOKIE_OFFSET = 24;
  const PACKET_COUNT_OFFSET = 32;
  const MATCH_OFFSET = 48;
  const request = OFPMP_FLOW + zeros(6) + hex(table, 1) + zeros(3) + OFPP_ANY + OFPP_ANY + zeros(20) + MATCH_ALL;
  const flows: FoundFlow[] = [];
  for (const part of await connection.request(TYPE.multipartRequest, request)) {
    for (let rest = part.subarray(8); rest.length > 0; rest = rest.subarray(rest.readUInt16BE(0))) {
      const instructions = MATCH_OFFSET + Math.ceil(rest.readUInt16BE(MATCH_OFFSET + 2) / 8) * 8;
      flows.push({
        cookie: rest.toString("hex", COOKIE_OFFSET, PACKET_COUNT_OFFSET),
        instructions: rest.toString("hex", instructions, rest.readUInt16BE(0)),
        packets: Number(rest.readBigUInt64BE(PACKET_COUNT_OFFSET)),
      });
    }
  }
  return flows;
}

/** All or nothing, and no packet meets a state in between. */
export async function applyBundle(connection: OpenFlowConnection, { remove, add }: FlowChanges): Promise<void> {
  const BUNDLE_ID = "00000001";
  const OFPBF_ATOMIC_ORDERED = "0003";
  const OFPBCT_COMMIT_REQUEST = "0004";
  const prefix = Buffer.from(BUNDLE_ID + zeros(2) + OFPBF_ATOMIC_ORDERED, "hex");
  const changes = [...remove.map(removal), ...add.map(([cookie, flow]) => addition(cookie, flow))];
  // The switch commits a bundle even if it rejected one of its flows, so wait for errors before committing.
  await connection.tell((id) =>
    changes.map((change) => {
      const inner = encodeMessage(TYPE.flowChange, id, Buffer.from(change, "hex"));
      return encodeMessage(TYPE.bundleAdd, id, Buffer.concat([prefix, inner]));
    }),
  );
  await connection.request(TYPE.bundleControl, BUNDLE_ID + OFPBCT_COMMIT_REQUEST + OFPBF_ATOMIC_ORDERED);
}

function addition(cookie: string, { table, priority, match, instructions }: EncodedFlow): string {
  return (
    cookie +
    zeros(8) +
    hex(table, 1) +
    zeros(5) +
    hex(priority, 2) +
    OFPP_ANY.repeat(3) +
    zeros(4) +
    match +
    instructions
  );
}

function removal(cookie: string): string {
  const OFPFC_DELETE = "03";
  return (
    cookie +
    OFPP_ANY +
    OFPP_ANY +
    hex(OFPTT_ALL, 1) +
    OFPFC_DELETE +
    zeros(6) +
    OFPP_ANY.repeat(3) +
    zeros(4) +
    MATCH_ALL
  );
}

/** Asks to be told of changed flows. Open vSwitch before 3.0 refuses, and is left to the periodic pass. */
export async function monitorFlows(connection: OpenFlowConnection): Promise<void> {
  const OFPMP_FLOW_MONITOR = "0010";
  const MONITOR_ID = "00000001";
  const OFPFMF_ADD_REMOVED_MODIFY = "000e";
  const monitor =
    MONITOR_ID + OFPP_ANY + OFPP_ANY + OFPFMF_ADD_REMOVED_MODIFY + hex(OFPTT_ALL, 1) + zeros(1) + MATCH_ALL;
  await connection.request(TYPE.multipartRequest, OFPMP_FLOW_MONITOR + zeros(6) + monitor).catch(unlessRefused);
}

/** Our own changes come back abbreviated. */
export function reportsOthersChange(notice: Buffer): boolean {
  const OFPFME_ABBREV = 4;
  for (let rest = notice.subarray(8); rest.length > 0; rest = rest.subarray(Math.max(4, rest.readUInt16BE(0)))) {
    if (rest.readUInt16BE(2) !== OFPFME_ABBREV) return true;
  }
  return false;
}

/** Forgets the connections from or to these addresses. Open vSwitch before 3.1 can only forget a whole zone. */
export async function forgetConnections(
  connection: OpenFlowConnection,
  zone: number,
  addresses: readonly Address[],
): Promise<void> {
  const NXT_CT_FLUSH_ZONE = 29;
  const NXT_CT_FLUSH = 32;
  const tell = (subtype: number, bodies: readonly string[]): Promise<void> =>
    connection.tell((id) =>
      bodies.map((body) => encodeMessage(TYPE.extension, id, Buffer.from(NICIRA + hex(subtype, 4) + body, "hex"))),
    );
  const inZone = `00020006${hex(zone, 2)}0000`;
  const filters = addresses.flatMap((address) => {
    const mapped = familyOf(address) === 4 ? `${zeros(10)}ffff${addressHex(address)}` : addressHex(address);
    // The original direction's tuple, holding only a source (0) or only a destination (1).
    return [0, 1].map((end) => `${zeros(8)}00000020${zeros(4)}${hex(end, 2)}0014${mapped}${zeros(4)}${inZone}`);
  });
  await tell(NXT_CT_FLUSH, filters).catch((error: unknown) => {
    unlessRefused(error);
    return tell(NXT_CT_FLUSH_ZONE, [zeros(6) + hex(zone, 2)]);
  });
}

function unlessRefused(error: unknown): void {
  if (!(error instanceof OpenFlowError)) throw error;
}
