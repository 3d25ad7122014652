import type { Feature, FeatureContext } from "../../src/agent/features/feature.ts";
import { DROP } from "../../src/kernel/nftables/rule.ts";
import { type Address, type Cidr, cidrOf, familyOf } from "../../src/model/address.ts";

const TABLE = 7200;
const PRIORITY = 720;

/** A feature for tests, with kinds of object that the product's own do not use: pods of `quarantine` can route nowhere. */
export function quarantineFeature({ objects, ruleset }: FeatureContext): Feature {
  objects.set("table", [
    { kind: "route", type: "prohibit", destination: "0.0.0.0/0" as Cidr, metric: 1, table: TABLE },
    { kind: "route", type: "prohibit", destination: "::/0" as Cidr, metric: 1, table: TABLE },
    { kind: "rule", family: 4, priority: PRIORITY + 1, mark: { value: 0x100, mask: 0x300 }, table: TABLE },
  ]);
  return {
    setAttachment(id, pod) {
      const addresses = pod?.namespace === "quarantine" ? pod.addresses : [];
      objects.set(
        id,
        addresses.map((address) => ({
          kind: "rule",
          family: familyOf(address),
          priority: PRIORITY,
          from: cidrOf(address),
          table: TABLE,
        })),
      );
      // Every kernel refuses these: a nat chain has no forward hook, and the gateway is on no link.
      if (pod?.namespace === "refused") {
        ruleset.defineChain("quarantine_nat", { hook: { type: "nat", name: "forward", priority: 0 }, rules: [[DROP]] });
        const gateway = "203.0.113.1" as Address;
        objects.set(id, [{ kind: "route", destination: "198.18.0.0/24" as Cidr, gateway, link: "eth0", metric: 0 }]);
      } else if (!pod) {
        ruleset.dropChain("quarantine_nat");
      }
    },
  };
}
