import { mkdtempSync, readdirSync, readlinkSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { askLocally } from "../../src/host/local-socket.ts";
import { findProgram } from "../../src/host/programs.ts";
import { Host } from "../../src/lab/host.ts";
import { childrenOf, LabOvs, vswitchdOf } from "../../src/lab/ovs.ts";

function createNode() {
  const host = new Host("node");
  const ovs = new LabOvs(host, mkdtempSync("/run/ovs-"));
  onTestFinished(() => host.destroy());
  return { host, ovs };
}

const probe = (supervisor) => askLocally(supervisor.probeSocket, "", 5000).catch(() => supervisor.output);

test("the daemons pass to a new supervisor with their database, and come back to the old one if it dies", async () => {
  const { ovs } = createNode();
  writeFileSync(`${ovs.directory}/conf.db`, "not a database");
  const old = ovs.supervise();
  await old.ready();
  await ovs.run("ovs-vsctl --timeout=30 init -- set open_vswitch . external_ids:mark=kept");

  const successor = ovs.supervise();
  await successor.ready();
  expect(old.output).toContain("standing by");
  const before = old.output.length;
  successor.child.kill("SIGKILL");
  // The successor's daemons outlive it for a moment, and could answer.
  await expect.poll(() => old.output.slice(before)).toContain("active agent");
  await expect.poll(() => ovs.run("ovs-vsctl --timeout=5 set open_vswitch . external_ids:again=yes")).toBe("");
  expect(await ovs.run("ovs-vsctl get open_vswitch . external_ids:mark")).toBe("kept\n");
});

test("a successor whose ovs-vswitchd crashes soon after it starts is never ready, and gives the node back", async () => {
  const { ovs } = createNode();
  const old = ovs.supervise();
  await old.ready();
  const programs = mkdtempSync("/run/programs-");
  const crashing = `#!/bin/sh\n(sleep 1; kill -KILL $$) &\nexec ${findProgram("ovs-vswitchd")} "$@"\n`;
  writeFileSync(`${programs}/ovs-vswitchd`, crashing, { mode: 0o755 });

  const successor = ovs.supervise({ PATH: `${programs}:${process.env.PATH}` });
  await expect.poll(() => successor.output).toContain("Gave the node back");
  expect(await probe(successor)).toBe("live");
  await expect.poll(() => ovs.run("ovs-vsctl --timeout=5 init -- set open_vswitch . external_ids:back=yes")).toBe("");
});

test("a node's own Open vSwitch is left alone", async () => {
  const { ovs } = createNode();
  await ovs.start();
  const supervisor = ovs.supervise();
  await expect.poll(() => supervisor.output).toContain("an Open vSwitch of its own");
  expect([await probe(supervisor), ovs.database.exitCode]).toEqual(["live", null]);
});

test("a userspace ovs-vswitchd is not left to close its ports' sockets, and none stays open after it", async () => {
  const { host, ovs } = createNode();
  const links = ["one", "two", "three"];
  await host.ip(...links.map((name) => `link add ${name} up type veth`));
  const old = ovs.supervise();
  await old.ready();
  const ports = links.map((name) => `-- add-port br0 ${name}`).join(" ");
  await ovs.run(`ovs-vsctl --timeout=30 init -- add-br br0 -- set bridge br0 datapath_type=netdev ${ports}`);

  /** The inodes of the node's packet sockets that are bound to a link. */
  const portSockets = async () => {
    const rows = (await host.run("cat /proc/net/packet")).trim().split("\n").slice(1);
    return rows.map((row) => row.trim().split(/\s+/)).flatMap((row) => (row[4] === "0" ? [] : `socket:[${row[8]}]`));
  };
  const heldBy = (pid) => readdirSync(`/proc/${pid}/fd`).map((fd) => readlinkSync(`/proc/${pid}/fd/${fd}`));
  const replaced = async (before) => {
    const now = await portSockets();
    return now.length === links.length && now.every((socket) => !before.includes(socket));
  };

  const first = await portSockets();
  expect(first).toHaveLength(links.length);
  await expect.poll(() => heldBy(childrenOf(old.child.pid)[0])).toEqual(expect.arrayContaining(first));
  process.kill(vswitchdOf(old), "SIGKILL");
  await expect.poll(() => replaced(first)).toBe(true);

  const second = await portSockets();
  await ovs.supervise().ready();
  await expect.poll(() => replaced(second)).toBe(true);
});
