/** An agent that sees none of the runtime's namespace paths, as in its container. */
import { once } from "node:events";
import { readdirSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { askLocally } from "../../src/host/local-socket.ts";
import { AgentProcess, HOLDFAST } from "../../src/lab/agent-process.ts";
import { Lab } from "../../src/lab/lab.ts";
import { causesOf, whoAnswers } from "../support/agent.ts";
import { podLinks } from "../support/kernel-state.ts";

let lab, node, agentPid;
beforeAll(async () => {
  lab = await Lab.start({ nodes: 0 });
  node = await lab.addNode({ agent: false });
  const container = ["unshare", "--pid", "--mount", "--mount-proc", "--fork", "--kill-child"];
  const hidden = ["sh", "-c", 'umount --lazy /run/netns && exec "$@"', "sh"];
  const flags = ["--node-name", node.name, "--manifests", lab.manifests.directory, ...node.directoryFlags()];
  const command = [...container, ...hidden, process.execPath, HOLDFAST, "agent", ...flags];
  node.agent = new AgentProcess(node, command, process.env, join(lab.directory, "probe.sock"));
  await node.agent.ready();
  agentPid = (await node.run(["pgrep", "--parent", String(node.agent.child.pid)])).trim();
});
afterAll(() => lab?.stop());

const namespacesHeld = () =>
  readdirSync(`/proc/${agentPid}/fd`).filter((fd) => {
    try {
      return /^net:|\/netns\//.test(readlinkSync(`/proc/${agentPid}/fd/${fd}`));
    } catch {
      return false;
    }
  });

async function byProcess(pod) {
  const child = pod.spawn(["sleep", "600"]);
  await once(child, "spawn");
  return `/proc/${child.pid}/ns/net`;
}

test.each([
  ["a mount that the agent does not see", async (pod) => pod.netns],
  ["a process of another PID namespace", byProcess],
])("ADD and CHECK reach a namespace named by %s, and do not keep it alive", async (_, pathOf) => {
  const pod = node.createPod("web", { manifest: false });
  const call = { env: { CNI_NETNS: await pathOf(pod) } };
  const { body } = await node.attach(pod, call);
  expect(body.interfaces?.at(-1)).toMatchObject({ name: "eth0", sandbox: call.env.CNI_NETNS });
  expect(await whoAnswers(node, pod)).toBe("web");
  expect(await node.cni("CHECK", pod, call)).toEqual({ ok: true, body: {} });
  await pod.ip("link set eth0 down");
  await expect.poll(async () => (await node.cni("CHECK", pod, call)).body.msg).toBe("eth0 is down");
  await expect.poll(namespacesHeld).toEqual([]);
  await node.discard(pod);
  await expect.poll(() => podLinks(node)).toEqual([]);
});

test("a plugin that passes no namespace, as the first release's, is served by path where the agent sees it", async () => {
  const ask = async (target) => {
    const pod = target.createPod("by-path", { manifest: false });
    const fields = ["ADD", pod.containerId, pod.netns, "eth0", "", Date.now() + 30_000, 0];
    const request = ["holdfast/1", ...fields, target.cniInvocation("ADD").input].join("\0");
    return JSON.parse((await askLocally(join(target.directories.run, "agent.sock"), request, 30_000)).slice(1, -1));
  };
  expect(await ask(await lab.addNode())).toHaveProperty("ips");
  expect(await ask(node)).toMatchObject({ code: 8, msg: expect.stringContaining("/run/netns/") });
});

test("a pod out of the agent's reach keeps its MTU and its network, and is reported until it goes", async () => {
  const pod = await node.addPod("unreachable");
  await node.ip("link set eth0 mtu 1400");
  await expect
    .poll(async () => (await node.status()).problems.find(({ cause }) => cause === "pod-mtu-stale")?.detail)
    .toBe("Pod default/unreachable keeps its MTU of 1450");
  expect(await whoAnswers(node, pod)).toBe("unreachable");
  await node.removePod(pod);
  await expect.poll(() => causesOf(node)).not.toContain("pod-mtu-stale");
});
