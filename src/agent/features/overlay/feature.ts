import { TUNNEL, VXLAN_ID } from "../../../datapath/layout.ts";
import { gatewayAddresses, type OverlayOptions, tunnelMac, vxlanSettings } from "../../../datapath/node/tunnel.ts";
import type { Problem } from "../../../model/causes/index.ts";
import type { Feature, FeatureContext, NodeState } from "../feature.ts";
import { planPaths } from "./paths.ts";

/** The tunnel device with the pods' gateway addresses, and a way to every peer's pods. */
export class OverlayFeature implements Feature {
  private rendered: NodeState | undefined;
  private unroutable: Problem[] = [];

  constructor(
    private readonly context: FeatureContext,
    private readonly options: OverlayOptions,
  ) {}

  render(node: NodeState): void {
    const { local, peers, underlay } = node;
    if (node === this.rendered || !underlay) return;
    this.rendered = node;
    const { objects } = this.context;
    const { routing } = this.options;
    const device =
      routing === "vxlan"
        ? ({ type: "vxlan", vxlan: vxlanSettings(VXLAN_ID, this.options, underlay) } as const)
        : ({ type: "bridge" } as const);
    const tunnel = { kind: "link", name: TUNNEL, mac: tunnelMac(local.subnets), mtu: underlay.mtu, ...device } as const;
    objects.set("tunnel", [tunnel, ...gatewayAddresses(TUNNEL, local.subnets)], { essential: true });

    const paths = planPaths(routing, local.subnets, peers, underlay);
    objects.set("paths", paths.objects, { refusedAs: (detail) => ({ cause: "peer-unroutable", detail }) });
    this.unroutable = paths.problems;
  }

  problems(): Problem[] {
    return this.unroutable;
  }
}
