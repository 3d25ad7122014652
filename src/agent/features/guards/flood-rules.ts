import { FILTER_PRIORITIES, FLOOD_LINK, FLOOD_VXLAN_ID } from "../../../datapath/layout.ts";
import type { OverlayOptions } from "../../../datapath/node/tunnel.ts";
import { DROP, is, isNot } from "../../../kernel/nftables/rule.ts";
import type { Ruleset } from "../../../kernel/nftables/ruleset.ts";

/** Keeps forged frames out of the flood link, as the other guards do for the tunnel. */
export function defineFloodGuards(ruleset: Ruleset, { routing, vxlanPort }: OverlayOptions): void {
  if (routing !== "vxlan") return;
  ruleset.defineChain("guard_flood", {
    hook: { type: "filter", name: "prerouting", priority: FILTER_PRIORITIES.floodGuard },
    rules: [
      // With the userspace datapath, the kernel gets a copy of whatever a port receives.
      [is("iifname", FLOOD_LINK), DROP],
      // Only what comes straight from a known node is untracked.
      [is("udp dport", vxlanPort), is("@th,96,24", FLOOD_VXLAN_ID), isNot("ct state", "untracked"), DROP],
    ],
  });
}
