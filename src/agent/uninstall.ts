import { existsSync, rmdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { isAttachmentId } from "../cni/identity.ts";
import { type CniPaths, uninstallCni } from "../cni/installation.ts";
import { SOCKET_NAME } from "../cni/wire.ts";
import { QUEUE_PREFIX } from "../datapath/bandwidth.ts";
import { removeBridge } from "../datapath/ovs/daemons.ts";
import { FLOOD_LINK } from "../datapath/ovs/flood-link.ts";
import { TUNNEL } from "../datapath/tunnel.ts";
import { deleteLinks, listLinks } from "../kernel/links.ts";
import { FileLock } from "../kernel/lock.ts";
import { ignoring, NETLINK_NETFILTER, NETLINK_ROUTE, NetlinkSocket } from "../kernel/netlink/socket.ts";
import { NFT, TABLE, Transaction } from "../kernel/nftables/protocol.ts";
import { readTable } from "../kernel/nftables/reader.ts";
import { deleteRoute, listRoutes, routeKey } from "../kernel/routes.ts";
import { LINK_PREFIX } from "../model/attachment.ts";
import { CRASH_RECORD, UNFINISHED_CRASH_RECORD } from "./crash-record.ts";
import { LOCK_NAME } from "./hand-over.ts";
import { requirePrivileges } from "./requirements.ts";

const RUN_FILES = [
  SOCKET_NAME,
  "heartbeat",
  "rules.json",
  "attachments",
  "pending",
  CRASH_RECORD,
  UNFINISHED_CRASH_RECORD,
  LOCK_NAME,
];
const STATE_FILES = ["addresses.json", "manifests"];

/** Removes from this node what an agent made, and gives a line for each thing. Sysctls and logs stay. */
export async function uninstall(options: CniPaths & { readonly stateDir: string }): Promise<string[]> {
  requirePrivileges();
  const { runDir, stateDir } = options;
  using lock = existsSync(runDir) ? new FileLock(join(runDir, LOCK_NAME)) : undefined;
  if (lock && !lock.tryAcquire())
    throw new Error("An agent is running here, and would put everything back. Stop it first.");
  const done = uninstallCni(options);

  using socket = new NetlinkSocket(NETLINK_ROUTE);
  const links = listLinks(socket).filter(
    ({ name }) => [TUNNEL, FLOOD_LINK].includes(name) || isAttachmentId(name.replace(QUEUE_PREFIX, LINK_PREFIX)),
  );
  // Links go before the table, so that no pod is left running without its policy.
  await deleteLinks(socket, links);
  done.push(...links.map(({ name }) => `removed link ${name}`));
  if (await removeBridge()) done.push("removed the Open vSwitch bridge br0");
  for (const route of listRoutes(socket)) {
    deleteRoute(socket, route);
    done.push(`removed route ${routeKey(route)}`);
  }
  using netfilter = new NetlinkSocket(NETLINK_NETFILTER);
  if (readTable(netfilter)) {
    netfilter.request("delete the nftables table", new Transaction().add(NFT.deleteTable, 0).finish());
    done.push(`removed table inet ${TABLE}`);
  }

  // By name, because upkeep keeps its files in the same directories.
  const files = [...STATE_FILES.map((name) => join(stateDir, name)), ...RUN_FILES.map((name) => join(runDir, name))];
  for (const path of files.filter(existsSync)) {
    rmSync(path, { recursive: true });
    done.push(`removed ${path}`);
  }
  for (const directory of [runDir, stateDir]) ignoring(["ENOENT", "ENOTEMPTY", "EBUSY"], () => rmdirSync(directory));
  return done;
}
