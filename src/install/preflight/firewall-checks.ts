import { TUNNEL } from "../../datapath/layout.ts";
import {
  type DescribedSample,
  forwardedSamples,
  type Hop,
  imaginaryLink,
  tunnelSample,
} from "../../datapath/node/firewall-samples.ts";
import { listAddresses } from "../../kernel/addresses.ts";
import { requireLink } from "../../kernel/links.ts";
import { NETLINK_NETFILTER, NETLINK_ROUTE, NetlinkSocket } from "../../kernel/netlink/socket.ts";
import { findObstacles, type Obstacle } from "../../kernel/nftables/firewall.ts";
import { findDefaultRoute } from "../../kernel/routes.ts";
import { addressAt, type Cidr, familyOf } from "../../model/address.ts";
import { LINK_PREFIX } from "../../model/attachment.ts";
import { CAUSES } from "../../model/causes/index.ts";
import { errorMessage } from "../../model/errors.ts";
import { type Finding, finding } from "./finding.ts";
import type { NodeView } from "./node-view.ts";

const USUAL_POD_SUBNET = "10.244.0.0/24" as Cidr;
const USUAL_VXLAN_PORT = 4789;

/** Runs sample packets through this node's rules, as the agent does. `podSubnet` is any node's, if one is known. */
export async function checkFirewall({ read, run }: NodeView, podSubnet = USUAL_POD_SUBNET): Promise<Finding> {
  let obstacles: Obstacle<DescribedSample>[];
  try {
    using socket = new NetlinkSocket(NETLINK_NETFILTER);
    obstacles = await findObstacles(socket, samples(podSubnet));
  } catch (error) {
    return finding("firewall", "unchecked", `${errorMessage(error)}. Reading the rules takes root.`);
  }
  // Asking iptables about a table that is not loaded would load it.
  const legacy = read("/proc/net/ip_tables_names")?.includes("filter") ? run("iptables-legacy", "-S") : "";
  const say = (certain: boolean, verb: string): string[] =>
    obstacles
      .filter((obstacle) => obstacle.certain === certain)
      .map(({ chain, sample }) => `The ${chain} ${verb} ${sample.what}.`);
  const drops = [
    ...say(true, "drops"),
    ...[...(legacy ?? "").matchAll(/^-P (FORWARD|INPUT) DROP/gm)].map(
      ([, chain]) => `The legacy iptables chain ${chain} drops what it does not allow.`,
    ),
  ];
  const doubts = [
    ...say(false, "has rules that cannot be judged, and may drop"),
    ...(legacy === undefined ? ["Reading the legacy rules takes the iptables-legacy program."] : []),
  ];
  const sentences = (all: readonly string[]): string => [...new Set(all)].join(" ");
  if (drops.length > 0) return finding("firewall", "warning", sentences([...drops, CAUSES["firewall-blocks"].remedy]));
  if (doubts.length > 0) return finding("firewall", "unchecked", sentences(doubts));
  return finding("firewall", "ok", "It lets pods' traffic and the tunnel through.");
}

/** The default gateway stands in for another node. */
function samples(podSubnet: Cidr): DescribedSample[] {
  const hop = (name: string, offset: bigint): Hop => ({
    link: imaginaryLink(name),
    address: addressAt(podSubnet, offset),
  });
  const forwarded = forwardedSamples(hop(`${LINK_PREFIX}0`, 2n), hop(TUNNEL, 3n));
  using socket = new NetlinkSocket(NETLINK_ROUTE);
  const { gateway, linkIndex } = findDefaultRoute(socket) ?? {};
  const own = listAddresses(socket).find(
    (held) => gateway && held.linkIndex === linkIndex && familyOf(held.address) === familyOf(gateway),
  );
  if (!gateway || !own) return forwarded;
  const uplink = { link: requireLink(socket, own.linkIndex), address: own.address };
  return [...forwarded, tunnelSample(gateway, uplink, USUAL_VXLAN_PORT)];
}
