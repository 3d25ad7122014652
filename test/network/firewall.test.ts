import { afterAll, beforeAll, expect, test } from "vitest";
import { neighbourTableUse } from "../../src/kernel/neighbours.ts";
import { NETLINK_NETFILTER, NETLINK_ROUTE, NetlinkSocket } from "../../src/kernel/netlink/socket.ts";
import { findObstacles } from "../../src/kernel/nftables/firewall.ts";
import { ping } from "../../src/kernel/ping.ts";
import { HOLDFAST } from "../../src/lab/agent-process.ts";
import { Lab } from "../../src/lab/lab.ts";
import { probe } from "../../src/lab/traffic.ts";

let lab, node, near, far, socket;
beforeAll(async () => {
  lab = await Lab.start({ families: [4, 6], each: { datapath: "linux" } });
  node = lab.node(1);
  [near, far] = await Promise.all([node.addPod("near"), lab.node(2).addPod("far")]);
  socket = node.within(() => new NetlinkSocket(NETLINK_NETFILTER));
});
afterAll(() => {
  socket?.[Symbol.dispose]();
  return lab?.stop();
});

const chain = (hook, policy, rules, more = "") =>
  `nft 'table inet wall { ${more}\n chain main { type filter hook ${hook} priority 10; policy ${policy}; ${rules}\n }\n }'`;
const DOCKER = `iptables-nft -P FORWARD DROP; iptables-nft -N USER; iptables-nft -A FORWARD -j USER; iptables-nft -A USER -j RETURN
  iptables-nft -A FORWARD -m comment --comment kept -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
  iptables-nft -A FORWARD -m mark --mark 0x4000/0x4000 -j ACCEPT; iptables-nft -A FORWARD -i docker0 -j ACCEPT`;
const ZONES = "ct state vmap { established : accept, related : accept }; iif lo accept; jump zone; reject";

test.each([
  ["a forward policy of drop", true, chain("forward", "drop", "")],
  ["the same, opened for our links", false, chain("forward", "drop", 'iifname "hfv*" accept; oifname "hfv*" accept')],
  [
    "the same, opened for the pod network",
    false,
    chain("forward", "drop", "ip saddr { 10.244.0.0/16, 10.9.0.0/24 } accept"),
  ],
  [
    "zones that end in reject",
    true,
    chain("input", "accept", ZONES, "chain zone { tcp dport 22 accept; udp dport { 53, 67-68 } accept; }"),
  ],
  [
    "zones with the tunnel port open",
    false,
    chain("input", "accept", ZONES, "chain zone { udp dport { 53, 4700-4800 } ct state { new, untracked } accept; }"),
  ],
  ["a port that is open only to tracked packets", true, chain("input", "drop", "udp dport 4789 ct state new accept")],
  ["a rule that cannot be judged", false, chain("input", "drop", "limit rate 100000/second accept")],
  ["a drop of something else", false, chain("input", "accept", "udp dport 4790 drop; tcp dport 4789 drop")],
  ["Docker's iptables rules", true, DOCKER],
  ["Docker's, opened", false, `${DOCKER}; iptables-nft -I USER -s 10.244.0.0/16 -j ACCEPT`],
  ["an iptables REJECT of the port", true, "iptables-nft -A INPUT -p udp --dport 4789 -j REJECT"],
])("the verdict on %s agrees with real packets", async (_, blocks, script) => {
  await node.run(["sh", "-ec", script]);
  const [pod, tunnel, uplink] = [near.link, "holdfast0", "eth0"].map((name, position) => ({
    name,
    index: 100 + position,
  }));
  const obstacles = await findObstacles(socket, [
    {
      hook: "forward",
      inputLink: pod,
      outputLink: tunnel,
      source: near.address(4),
      destination: far.address(4),
      udpPort: 80,
      tracked: true,
    },
    {
      hook: "input",
      inputLink: uplink,
      outputLink: pod,
      source: "192.0.2.12",
      destination: "192.0.2.11",
      udpPort: 4789,
      tracked: false,
    },
  ]);
  const { outcome } = await probe(near, far.address(4), 80, { protocol: "udp", timeoutMs: blocks ? 200 : 10_000 });
  await node.run(["nft", "add table inet wall; delete table inet wall; add table ip filter; delete table ip filter"]);
  expect({ reported: obstacles.some(({ certain }) => certain), blocked: outcome !== "answered" }).toEqual({
    reported: blocks,
    blocked: blocks,
  });
});

test.each([
  ["no firewall", "ok", "true"],
  ["Docker's iptables rules", "warning", DOCKER],
  [
    "those after the remedy",
    "ok",
    `${DOCKER}; for link in hfv+ holdfast0; do iptables-nft -I USER -i $link -j ACCEPT; done`,
  ],
  ["a closed tunnel port", "warning", chain("input", "drop", "tcp dport 22 accept")],
  ["an open one", "ok", chain("input", "drop", "udp dport 4789 accept")],
  ["a rule that cannot be judged", "unchecked", chain("input", "drop", "limit rate 100000/second accept")],
])("preflight on %s says %s", async (_, level, script) => {
  await node.run(["sh", "-ec", script]);
  const report = await node.run([
    "sh",
    "-c",
    `KUBECONFIG= HOME=/run "$@" || true`,
    "sh",
    process.execPath,
    HOLDFAST,
    "preflight",
    "--node",
    "--json",
  ]);
  await node.run(["nft", "add table inet wall; delete table inet wall; add table ip filter; delete table ip filter"]);
  expect(JSON.parse(report).findings.at(-1)).toMatchObject({ check: "firewall", level });
});

test.each([
  ["10.244.1.1", "10.244.2.1"],
  ["fd00:10:244:1::1", "fd00:10:244:2::1"],
])("a probe from %s finds a path that loses only large packets", async (from, to) => {
  const answered = (size, timeoutMs) => node.within(() => ping(from, to, size, timeoutMs));
  expect(await answered(1450, 10_000)).toBe(true);
  await lab.outside.ip("link set node2 mtu 1400");
  const outcomes = [await answered(1450, 200), await answered(84, 10_000)];
  await lab.outside.ip("link set node2 mtu 1500");
  expect(outcomes).toEqual([false, true]);
});

test("the neighbour tables are read as ip reads them", async () => {
  using route = node.within(() => new NetlinkSocket(NETLINK_ROUTE));
  const limit = Number(/thresh3 (\d+)/.exec(await node.run("ip ntable show name arp_cache"))[1]);
  const table = neighbourTableUse(route).find(({ name }) => name === "arp_cache");
  expect([table.limit, table.entries > 0 && table.entries < limit]).toEqual([limit, true]);
});
