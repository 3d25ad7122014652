/** Walks other people's nftables chains, iptables-nft's included, to learn whether they would drop a packet. */

import { type Address, familyOf, toBytes } from "../../model/address.ts";
import { socketFamily } from "../netlink/family.ts";
import { Attributes, eachAttribute, message, NLM_F_DUMP, words } from "../netlink/message.ts";
import { ignoring, type NetlinkSocket } from "../netlink/socket.ts";
import { NFTA_SET_ELEM_LIST_ELEMENTS } from "./elements.ts";
import { evaluateRule, type LinkName, type SamplePacket, type Step } from "./firewall-rule.ts";
import {
  familyHeader,
  NFPROTO_INET,
  NFT_MSG_GETRULE,
  NFT_MSG_GETSET,
  NFT_MSG_GETSETELEM,
  NFTA_RULE_CHAIN,
  NFTA_SET_NAME,
  NFTA_TABLE_NAME,
  TABLE,
} from "./protocol.ts";
import { type FoundChain, readChains } from "./reader.ts";

export interface Sample {
  readonly hook: "input" | "forward";
  readonly inputLink: LinkName;
  readonly outputLink: LinkName;
  readonly source: Address;
  readonly destination: Address;
  readonly udpPort: number;
  readonly tracked: boolean;
}

const FAMILY_NAMES: Readonly<Record<number, string>> = { 1: "inet", 2: "ip", 10: "ip6" };
/** Bounds the work on a node with a huge firewall. */
const MAX_RULES = 5000;

type Fate = "accept" | "drop" | "return" | "unsure";

export interface Obstacle<S> {
  readonly sample: S;
  readonly chain: string;
  /** Otherwise the chain has a rule that cannot be judged, which might let the packet by. */
  readonly certain: boolean;
}

/** Gives each base chain that does not certainly accept a sample. */
export async function findObstacles<S extends Sample>(
  socket: NetlinkSocket,
  samples: readonly S[],
): Promise<Obstacle<S>[]> {
  const chains = (await readChains(socket)).filter(
    ({ family, table }) => !(family === NFPROTO_INET && table === TABLE),
  );
  const obstacles: Obstacle<S>[] = [];
  for (const sample of samples) {
    const families = [NFPROTO_INET, socketFamily(familyOf(sample.source))];
    for (const chain of chains) {
      if (chain.hook?.name !== sample.hook || chain.hook.type !== "filter" || !families.includes(chain.family))
        continue;
      const fate = await new Walk(socket, chain, packetOf(sample)).through(chain.name);
      if (fate === "accept" || (fate === "return" && chain.hook.accepts)) continue;
      const name = `chain ${chain.name} of table ${FAMILY_NAMES[chain.family]} ${chain.table}`;
      obstacles.push({ sample, chain: name, certain: fate !== "unsure" });
    }
  }
  return obstacles;
}

function packetOf({ source, destination, udpPort, ...rest }: Sample): SamplePacket {
  const IPPROTO_UDP = 17;
  const TTL = 64;
  const SOURCE_PORT = 49152;
  const family = familyOf(source);
  const start =
    family === 4 ? [0x45, 0, 0, 64, 0, 0, 0, 0, TTL, IPPROTO_UDP, 0, 0] : [0x60, 0, 0, 0, 0, 24, IPPROTO_UDP, TTL];
  const transport = Buffer.alloc(8);
  transport.writeUInt16BE(SOURCE_PORT, 0);
  transport.writeUInt16BE(udpPort, 2);
  return { ...rest, family, network: Buffer.from([...start, ...toBytes(source), ...toBytes(destination)]), transport };
}

class Walk {
  private rulesSeen = 0;

  constructor(
    private readonly socket: NetlinkSocket,
    private readonly base: FoundChain,
    private readonly packet: SamplePacket,
  ) {}

  async through(chain: string): Promise<Fate> {
    for (const expressions of await this.rules(chain)) {
      if (++this.rulesSeen > MAX_RULES) return "unsure";
      const step: Step | undefined = evaluateRule(expressions, this.packet, (set, key) => this.lookup(set, key));
      if (!step) continue;
      const inner = step.verdict === "jump" || step.verdict === "goto" ? await this.through(step.chain) : step.verdict;
      if (inner === "return" && step.verdict === "jump") continue;
      if (step.certain) return inner;
      // A rule that may or may not match is skipped if it drops. If it accepts, the result is uncertain.
      if (inner !== "drop") return "unsure";
    }
    return "return";
  }

  private rules(chain: string): Promise<Attributes[][]> {
    const NFTA_RULE_EXPRESSIONS = 4;
    const request = message(NFT_MSG_GETRULE, NLM_F_DUMP, familyHeader(this.base.family), (writer) =>
      writer.text(NFTA_TABLE_NAME, this.base.table).text(NFTA_RULE_CHAIN, chain),
    );
    return this.socket.dumpInBackground("list firewall rules", request, ({ body }) => {
      const expressions: Attributes[] = [];
      const list = Buffer.from(new Attributes(body, 4).bytes(NFTA_RULE_EXPRESSIONS) ?? words());
      eachAttribute(list, 0, (_, expression) => expressions.push(new Attributes(expression)));
      return expressions;
    });
  }

  /** The kernel looks the key up, so ranges work too. Gives the element. */
  private lookup(set: string, key: (length: number) => Buffer): Attributes | undefined {
    const NFTA_SET_KEY_LEN = 5;
    const header = familyHeader(this.base.family);
    const about = message(NFT_MSG_GETSET, 0, header, (writer) =>
      writer.text(NFTA_TABLE_NAME, this.base.table).text(NFTA_SET_NAME, set),
    );
    const [length = 0] = this.socket.request("read a set", about, ({ body }) =>
      new Attributes(body, 4).u32be(NFTA_SET_KEY_LEN),
    );
    const request = message(NFT_MSG_GETSETELEM, 0, header, (writer) =>
      writer
        .text(NFTA_TABLE_NAME, this.base.table)
        .text(NFTA_SET_NAME, set)
        .nested(NFTA_SET_ELEM_LIST_ELEMENTS, () =>
          writer.nested(1, () => writer.nested(1, () => writer.bytes(1, key(length)))),
        ),
    );
    const element = ({ body }: { body: Buffer }): Attributes =>
      new Attributes(Buffer.from(body), 4).nested(NFTA_SET_ELEM_LIST_ELEMENTS).nested(1);
    return ignoring(["ENOENT"], () => this.socket.request("look in a set", request, element)[0]);
  }
}
