import { DROP, is, isNot } from "../../kernel/nftables/rule.ts";
import type { Ruleset } from "../../kernel/nftables/ruleset.ts";
import type { OverlayOptions } from "../tunnel.ts";
import { FLOOD_LINK, FLOOD_VXLAN_ID } from "./flood-link.ts";

/** What the base rules do for pods' links and the tunnel, for the flood link. */
export function defineBridgeGuards(ruleset: Ruleset, { routing, vxlanPort }: OverlayOptions): void {
  if (routing !== "vxlan") return;
  ruleset.defineChain("guard_flood", {
    hook: { type: "filter", name: "prerouting", priority: -190 },
    rules: [
      // With the userspace datapath, the kernel gets a copy of whatever a port receives.
      [is("iifname", FLOOD_LINK), DROP],
      // Only what comes straight from a known node is untracked.
      [is("udp dport", vxlanPort), is("@th,96,24", FLOOD_VXLAN_ID), isNot("ct state", "untracked"), DROP],
    ],
  });
}
