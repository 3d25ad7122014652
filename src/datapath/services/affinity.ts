import { createHash } from "node:crypto";
import { assign, dnatTo, inSet, is, oneIn, type Rule, update } from "../../kernel/nftables/rule.ts";
import { formatRule } from "../../kernel/nftables/syntax.ts";
import { familyOf, formatEndpoint } from "../../model/address.ts";
import type { Backend, Frontend } from "../../plan/services/frontend.ts";
import { SYNTAX } from "../nft-syntax.ts";
import { CLEAR_PRIORITY, pickRule } from "./chains.ts";
import type { View } from "./classes.ts";
import type { ServiceSets } from "./sets.ts";

export interface AffinityChain {
  /** A hash of the rules, so that a change of endpoints is a new chain and one element that switches to it. */
  readonly name: string;
  readonly rules: readonly Rule[];
  readonly endpointIds: readonly number[];
}

const digest = (text: string): Buffer => createHash("sha256").update(text).digest();

/** Sends a remembered client to its endpoint, and any other to a random one, which it then remembers. */
export function affinityChain(
  frontend: Frontend,
  backends: readonly Backend[],
  view: View,
  sets: ServiceSets,
): AffinityChain {
  const { service, portName, protocol, affinitySeconds = 0 } = frontend;
  const family = familyOf(frontend.address);
  const memory = sets[family].affinity;
  const client = [SYNTAX[family].saddr, "meta priority"] as const;
  const ofProtocol = is("meta l4proto", protocol);
  const remembered = inSet(client, memory);
  const remember = update(client, memory, affinitySeconds);
  const endpoints = backends.map(({ address, port }) => {
    const endpoint = formatEndpoint(address, port);
    // The frontend's address is left out: all addresses of a Service port share their affinity.
    const id = digest(`${service} ${portName} ${protocol} ${endpoint}`).readUInt32BE();
    return {
      id,
      select: [ofProtocol, assign("meta priority", id)],
      send: [remember, CLEAR_PRIORITY, dnatTo(address, port)],
    };
  });
  const rules = [
    ...endpoints.map(({ select, send }) => [...select, remembered, ...send]),
    ...endpoints.map(({ select, send }, index) => [oneIn(backends.length - index), ...select, ...send]),
    // Reached only when the affinity set is full, since a failed update ends its rule.
    pickRule(view, backends.length, view.chain),
  ];
  const name = `svc_affinity_${digest(rules.map(formatRule).join("\n")).toString("hex", 0, 12)}`;
  return { name, rules, endpointIds: endpoints.map(({ id }) => id) };
}
