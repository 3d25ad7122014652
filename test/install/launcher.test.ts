/** `holdfast` as the image has it. */
import { spawnSync } from "node:child_process";
import { copyFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { HOLDFAST } from "../../src/lab/agent-process.ts";
import { Lab } from "../../src/lab/lab.ts";

const LAUNCHER = resolve(`dist/launcher-${process.arch}`);

test("it answers probes as the real program does, with no Node.js to start and with lo down", async () => {
  await using lab = await Lab.start({ nodes: 0 });
  const node = await lab.addNode({ agent: false });
  const alone = join(lab.directory, "holdfast");
  copyFileSync(LAUNCHER, alone);
  lab.manifests.write(`node-${node.name}`, { ...node.object(), spec: {} });
  const agent = node.launchAgent();
  const statuses = async (...program) => {
    const env = { HOLDFAST_PROBE_SOCKET: agent.probeSocket };
    const ask = async (question) => (await node.attempt([...program, "probe", question], { env })).status;
    return { live: await ask("live"), ready: await ask("ready") };
  };
  const expectBoth = async (expected) => {
    await expect.poll(() => statuses(alone)).toEqual(expected);
    expect(await statuses(process.execPath, HOLDFAST)).toEqual(expected);
  };

  await expectBoth({ live: 0, ready: 1 });
  node.register();
  await expectBoth({ live: 0, ready: 0 });
  await node.run([process.execPath, HOLDFAST, "pause", "--for", "10m", "--run-dir", node.directories.run]);
  await node.ip("link set lo down");
  await expectBoth({ live: 0, ready: 0 });
  await agent.kill();
  await expectBoth({ live: 1, ready: 1 });
});

test("it leaves everything else to the real program", () => {
  const run = (...args) => spawnSync(LAUNCHER, args, { encoding: "utf8" });
  expect(run("--version").stdout).toBe(`${manifest.version}\n`);
  expect(run("probe", "live")).toMatchObject({ status: 2, stderr: expect.stringContaining("--probe-socket") });
});
