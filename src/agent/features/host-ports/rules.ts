import { NAT_PRIORITIES } from "../../../datapath/layout.ts";
import { destinationOf, perFamily, SYNTAX } from "../../../datapath/nft-syntax.ts";
import { defineDestinationHooks } from "../../../datapath/services/hooks.ts";
import { dnatByMap, is, isNot } from "../../../kernel/nftables/rule.ts";
import type { DesiredSet, Ruleset } from "../../../kernel/nftables/ruleset.ts";
import { FAMILIES, type Family, familyOf, PROTOCOL_NUMBERS } from "../../../model/address.ts";
import type { PortMapping } from "./plan.ts";

const TO_NODE = is("fib daddr type", "local");

interface HostPortSets {
  readonly oneAddress: DesiredSet;
  readonly anyAddress: DesiredSet;
}

/** Keeps the host ports' part of the ruleset. The client's address is kept; hairpin is masqueraded in postrouting. */
export class HostPortRenderer {
  private readonly sets: Record<Family, HostPortSets>;

  constructor(ruleset: Ruleset) {
    this.sets = perFamily((family) => defineSets(ruleset, family));
    const rules = FAMILIES.flatMap((family) => {
      const { daddr, loopback } = SYNTAX[family];
      const { oneAddress, anyAddress } = this.sets[family];
      return [
        // A pod may name any hostIP. Unless the node holds it, it is somebody else's traffic.
        [TO_NODE, dnatByMap(family, destinationOf(family), oneAddress)],
        [isNot(daddr, loopback), TO_NODE, dnatByMap(family, ["meta l4proto", "th dport"], anyAddress)],
      ];
    });
    defineDestinationHooks(ruleset, "host_ports", NAT_PRIORITIES.hostPorts, () => rules);
  }

  render(mappings: readonly PortMapping[]): void {
    const all = FAMILIES.flatMap((family) => [this.sets[family].oneAddress, this.sets[family].anyAddress]);
    const surplus = new Map(all.map((set) => [set, new Set(set.elements.keys())]));
    for (const { hostAddress, protocol, hostPort, backend } of mappings) {
      const sets = this.sets[familyOf(backend.address)];
      const port = `${PROTOCOL_NUMBERS[protocol]} . ${hostPort}`;
      const [set, key] = hostAddress ? [sets.oneAddress, `${hostAddress} . ${port}`] : [sets.anyAddress, port];
      set.put(key, `${backend.address} . ${backend.port}`);
      surplus.get(set)?.delete(key);
    }
    for (const [set, keys] of surplus) for (const key of keys) set.remove(key);
  }
}

function defineSets(ruleset: Ruleset, family: Family): HostPortSets {
  const { field } = SYNTAX[family];
  const value = [field, "port"] as const;
  return {
    oneAddress: ruleset.defineSet(`host_ports_bound${family}`, { key: [field, "protocol", "port"], value }),
    anyAddress: ruleset.defineSet(`host_ports${family}`, { key: ["protocol", "port"], value }),
  };
}
