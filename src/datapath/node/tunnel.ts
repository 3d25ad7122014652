import { createHash } from "node:crypto";
import type { Mac, VxlanSettings } from "../../kernel/links.ts";
import { bitsOf, type Cidr, familyOf } from "../../model/address.ts";
import { gatewayOf, onePerFamily } from "../../plan/nodes.ts";
import type { AddressObject } from "../drivers/addresses.ts";
import type { Routing, Underlay } from "./underlay.ts";

export interface OverlayOptions {
  readonly routing: Routing;
  readonly vxlanPort: number;
}

/** Every node derives it alike, so peers need no annotation. Changing this would split a cluster in mid-upgrade. */
export function tunnelMac(subnets: readonly Cidr[]): Mac {
  const digest = createHash("sha256").update(onePerFamily(subnets)[0] ?? "");
  return `0e${digest.digest("hex").slice(0, 10).replace(/../g, ":$&")}`;
}

export function vxlanSettings(id: number, { vxlanPort }: OverlayOptions, { uplinks }: Underlay): VxlanSettings {
  return { id, port: vxlanPort, local: uplinks[0].address, learning: false };
}

/** The pods' gateway of each family, on that link. */
export function gatewayAddresses(link: string, subnets: readonly Cidr[]): AddressObject[] {
  return subnets.map((subnet) => ({
    kind: "address",
    link,
    address: gatewayOf(subnet),
    length: bitsOf(familyOf(subnet)),
  }));
}
