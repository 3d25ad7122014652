import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Lab } from "../../src/lab/lab.ts";
import { whoAnswers } from "../support/agent.ts";
import { podLinks } from "../support/kernel-state.ts";

let lab, node;
beforeAll(async () => {
  lab = await Lab.start({ nodes: 1 });
  node = lab.node(1);
});
afterAll(() => lab?.stop());

const configPath = () => join(node.directories.conf, "10-holdfast.conflist");
const writtenConfig = () => JSON.parse(readFileSync(configPath(), "utf8"));
const links = async () => (await podLinks(node)).map(({ ifname }) => ifname);

test("the config asks for 1.0.0 alone unless told otherwise, and pods outlive a change of version", async () => {
  const { plugins } = writtenConfig();
  const [checked, deleted] = await Promise.all([node.addPod("checked"), node.addPod("deleted")]);
  await node.killAgent();
  // As the first release wrote it. Runtimes that know 1.1.0 made their pods with that.
  const first = { cniVersion: "1.0.0", cniVersions: ["1.0.0", "1.1.0"], name: "holdfast", plugins };
  writeFileSync(configPath(), JSON.stringify(first));
  await node.startAgent();
  expect(writtenConfig()).toEqual({ cniVersion: "1.0.0", name: "holdfast", disableGC: true, plugins });

  // CRI-O goes on with the config that it cached, and containerd with the new one.
  for (const cniVersion of ["1.1.0", "1.0.0"]) {
    const prevResult = { cniVersion, ips: [{ address: `${checked.address()}/32` }] };
    expect((await node.cni("CHECK", checked, { config: { cniVersion, prevResult } })).ok).toBe(true);
  }
  expect((await node.cni("DEL", deleted, { config: { cniVersion: "1.0.0" } })).ok).toBe(true);
  expect(await links()).toEqual([checked.link]);

  await node.killAgent();
  await node.startAgent({ args: ["--cni-version", "1.1.0"] });
  expect(writtenConfig()).toEqual({ cniVersion: "1.1.0", name: "holdfast", plugins });
});

describe("GC", () => {
  const collect = async (list) => {
    const config = { "cni.dev/valid-attachments": list };
    expect(await node.cni("GC", undefined, { config })).toEqual({ ok: true, body: {} });
    return links();
  };
  const publish = (pod, changes) => lab.manifests.write(pod.manifestName, { ...pod.object(), ...changes });

  test("keeps running and starting pods, whatever list it is given", async () => {
    const running = await node.addPod("running");
    const starting = node.createPod("starting");
    node.publish(starting);
    await node.attach(starting);
    const before = await links();
    for (const list of [null, [], [{ containerID: "other", ifname: "eth0" }]]) {
      expect(await collect(list)).toEqual(before);
    }
    expect([await whoAnswers(node, running), await whoAnswers(node, starting)]).toEqual(["running", "starting"]);
  });

  test("takes the links of pods that are deleted, finished or replaced under their name", async () => {
    const before = await links();
    const [gone, done, replaced] = await Promise.all(["gone", "done", "replaced"].map((name) => node.addPod(name)));
    lab.manifests.remove(gone.manifestName);
    publish(done, { status: { ...done.object().status, phase: "Succeeded" } });
    publish(replaced, { metadata: { ...replaced.object().metadata, uid: "another" }, status: {} });
    await expect.poll(() => collect(null)).toEqual(before);
  });

  test("takes a pod's old sandbox only once its status shows the new one", async () => {
    const old = await node.addPod("restarted");
    const fresh = Object.assign(node.createPod("restarted"), { uid: old.uid });
    await node.attach(fresh);
    expect(await collect(null)).toEqual(expect.arrayContaining([old.link, fresh.link]));
    node.publish(fresh);
    await expect.poll(() => collect(null)).not.toContain(old.link);
    expect(await links()).toContain(fresh.link);
  });
});

test("CHECK passes while the agent hangs or is dead, and finds a fault again when it is back", async () => {
  const pod = await node.addPod("damaged");
  await pod.ip("link set eth0 down");
  node.agent.child.kill("SIGSTOP");
  expect(await node.cni("CHECK", pod)).toEqual({ ok: true, body: {} });
  await node.killAgent();
  expect(await node.cni("CHECK", pod)).toEqual({ ok: true, body: {} });
  await node.startAgent();
  await expect.poll(async () => (await node.cni("CHECK", pod)).body.code).toBe(100);
});
