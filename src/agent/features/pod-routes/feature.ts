import type { DesiredObjects } from "../../../datapath/dataplane.ts";
import type { KernelObject } from "../../../datapath/drivers/index.ts";
import { GATEWAY_PORT } from "../../../datapath/layout.ts";
import { gatewayAddresses } from "../../../datapath/node/tunnel.ts";
import { podMac } from "../../../datapath/pods/pod-datapath.ts";
import { preferredMetric } from "../../../kernel/routes.ts";
import { type Address, cidrOf, familyOf } from "../../../model/address.ts";
import type { Attachment } from "../../../model/attachment.ts";
import type { DatapathName } from "../../../model/datapath.ts";
import type { LocalNode } from "../../../model/local-node.ts";
import type { Feature, FeatureContext } from "../feature.ts";

/** Neighbour discovery needs a source address on the link itself. */
const LINK_LOCAL = "fe80::1" as Address;

/** A host route to each of this node's pods. */
export function podRoutesFeature({ objects }: FeatureContext, datapath: DatapathName): Feature {
  return datapath === "ovs" ? throughBridge(objects) : toEachLink(objects);
}

function routesTo({ addresses }: Attachment, link: string): KernelObject[] {
  return addresses
    .map((address) => cidrOf(address))
    .map((destination) => ({ kind: "route", destination, link, metric: preferredMetric(destination) }));
}

function toEachLink(objects: DesiredObjects): Feature {
  return {
    setAttachment(link, pod) {
      const wanted = pod ? routesTo(pod, link) : [];
      if (pod?.addresses.some((address) => familyOf(address) === 6)) {
        wanted.push({ kind: "address", link, address: LINK_LOCAL, length: 64 });
      }
      objects.set(link, wanted, { link, essential: true, damagedAs: "routes-damaged" });
    },
  };
}

/** These may be written before the pod's flows are: br0 gives nothing to a pod that it does not know. */
function throughBridge(objects: DesiredObjects): Feature {
  const link = GATEWAY_PORT;
  const options = { link, damagedAs: "ovs-bridge-damaged" } as const;
  let rendered: LocalNode | undefined;
  return {
    setAttachment(id, pod) {
      // Permanent, so that traffic does not wait for ARP when ovs-vswitchd comes back.
      const neighbours = (pod?.addresses ?? []).map(
        (address): KernelObject => ({ kind: "neighbour", table: "ip", link, address, mac: podMac(id) }),
      );
      objects.set(id, pod ? [...neighbours, ...routesTo(pod, link)] : [], options);
    },
    render({ local }) {
      if (local !== rendered) objects.set("gateway", gatewayAddresses(link, local.subnets), options);
      rendered = local;
    },
  };
}
