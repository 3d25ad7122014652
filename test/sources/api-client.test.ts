import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { NodeReporter } from "../../src/cluster/node-reporter.ts";
import { openClient } from "../../src/cluster/open.ts";
import { UsageError } from "../../src/model/errors.ts";
import { scriptedServer } from "./scripted-server.ts";

function scratch(files: Record<string, string>): string {
  const directory = mkdtempSync(join(tmpdir(), "kubeconfig-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(directory, name), content, { mode: 0o700 });
  return directory;
}

const kubeconfig = (server: string, user: object) => ({
  "current-context": "c",
  contexts: [{ name: "c", context: { cluster: "k", user: "u" } }],
  clusters: [{ name: "k", cluster: { server } }],
  users: [{ name: "u", user }],
});

async function open(user: object = {}, files: Record<string, string> = {}) {
  const server = await scriptedServer();
  const directory = scratch({ ...files, config: stringify(kubeconfig(server.url, user)) });
  const client = await openClient(join(directory, "config"));
  onTestFinished(() => client.close());
  return { ...server, client, directory };
}

test("a 429 is retried no sooner than Retry-After says", async () => {
  const { client, next } = await open();
  const answer = client.get("/x");
  const first = await next();
  const refused = performance.now();
  first.reply(429, {}, { "retry-after": "1" });
  (await next()).reply(200, { ok: true });
  expect(await answer).toEqual({ ok: true });
  expect(performance.now() - refused).toBeGreaterThan(990);
});

test("an answer that stops halfway meets the deadline", async () => {
  const { client, next } = await open();
  const outcome = client.get("/x", { timeoutMs: 1000 }).catch((error) => error.message);
  (await next()).response.write('{"items": [');
  expect(await outcome).toMatch(/^No answer from .* in 1 s/);
});

test("a replaced token is picked up as soon as the old one is refused", async () => {
  const { client, next, directory } = await open({ tokenFile: "token" }, { token: "old\n" });
  const answer = client.get("/x");
  const first = await next();
  writeFileSync(join(directory, "token"), "new\n");
  first.reply(401);
  const second = await next();
  second.reply(200);
  await answer;
  expect([first.headers.authorization, second.headers.authorization]).toEqual(["Bearer old", "Bearer new"]);
});

test("a credential plugin runs once for many requests", async () => {
  const plugin = `#!/bin/sh\necho run >>"$0.runs"\necho "{\\"status\\": {\\"token\\": \\"$1-$WHO\\"}}"\n`;
  const exec = {
    apiVersion: "client.authentication.k8s.io/v1",
    command: "./plugin",
    args: ["hello"],
    env: [{ name: "WHO", value: "me" }],
  };
  const { client, next, directory } = await open({ exec }, { plugin });
  const answers = Promise.all([client.get("/x"), client.get("/y")]);
  for (const call of [await next(), await next()]) {
    expect(call.headers.authorization).toBe("Bearer hello-me");
    call.reply(200);
  }
  await answers;
  expect(readFileSync(join(directory, "plugin.runs"), "utf8")).toBe("run\n");
});

test("kubeconfigs merge as for kubectl, and a server's path is kept", async () => {
  const { url, next } = await scriptedServer();
  const { users, ...rest } = kubeconfig(`${url}/k8s/clusters/one/`, { token: "second" });
  const directory = scratch({ a: stringify(rest), b: JSON.stringify({ users, "current-context": "other" }) });
  const client = await openClient(["a", "b"].map((name) => join(directory, name)).join(delimiter));
  const answer = client.get("/api");
  const call = await next();
  call.reply(200);
  await answer;
  expect([call.path, call.headers.authorization]).toEqual(["/k8s/clusters/one/api", "Bearer second"]);
});

test.each([
  ["", "no current-context"],
  ["current-context: x", 'no context named "x"'],
  ["users:\n- user: {token: s3cret\n", "Cannot use the kubeconfig"],
  [stringify(kubeconfig("https://127.0.0.1:1", { "client-key": "missing.key" })), "missing.key"],
  [
    stringify(kubeconfig("https://127.0.0.1:1", { "auth-provider": { name: "gcp" } })),
    "auth-provider is not supported",
  ],
])("a bad kubeconfig is a usage error that names the cause and no secret (%#)", async (config, message) => {
  const error = await openClient(join(scratch({ config }), "config")).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UsageError);
  expect(error.message).toContain(message);
  expect(error.message).not.toContain("s3cret");
});

test("a storm of one event is cut short, and does not crowd out another", async () => {
  const { client, calls } = await open();
  const reporter = new NodeReporter(client, "w1", "test", pino({ enabled: false }));
  for (let count = 0; count < 100; count++) reporter.event({ type: "Warning", reason: "Storm", message: "" });
  reporter.event({ type: "Normal", reason: "Other", message: "" });
  const reasons = () => calls.map(({ body }) => JSON.parse(body).reason).sort();
  await expect.poll(reasons).toEqual(["Other", "Storm", "Storm", "Storm", "Storm", "Storm"]);
});

test("only a condition that differs is written, after any number of failures, and keeps its transition time", async () => {
  const { client, next } = await open();
  const reporter = new NodeReporter(client, "w1", "test", pino({ enabled: false }));
  const [same, reworded] = ["A", "B"].map((type) => ({ type, status: "True", reason: "Why", message: "old" }));
  reporter.setCondition(same);
  reporter.setCondition({ ...reworded, message: "new" });
  (await next()).reply(500);
  (await next()).reply(200, {
    status: { conditions: [same, { ...reworded, lastTransitionTime: "2020-01-01T00:00:00Z" }] },
  });
  const patch = await next();
  patch.reply(200);
  expect(patch.path).toBe("/api/v1/nodes/w1/status");
  expect(JSON.parse(patch.body).status.conditions).toMatchObject([
    { type: "B", message: "new", lastTransitionTime: "2020-01-01T00:00:00Z" },
  ]);
});
