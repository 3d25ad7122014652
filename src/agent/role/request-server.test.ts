import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, onTestFinished, test } from "vitest";
import { encodeAnswer, encodeCommand } from "../../cni/wire.ts";
import { askLocally } from "../../host/local-socket.ts";
import { RequestServer } from "./request-server.ts";

setFlagsFromString("--expose-gc");
const collectGarbage: () => void = runInNewContext("gc");

/** Gives the path of a server that answers each request with its command. */
async function echoServer() {
  const directory = mkdtempSync(join(tmpdir(), "holdfast-"));
  const path = join(directory, "agent.sock");
  const server = new RequestServer(path, async ({ command }) => ({ ok: true, text: command }));
  onTestFinished(() => server.close().then(() => rmSync(directory, { recursive: true })));
  await server.open();
  return path;
}

test("a request and an answer of many pieces arrive whole, and a request past the limit is dropped", async () => {
  const path = await echoServer();
  const long = "é€".repeat(600_000);
  expect((await askLocally(path, encodeCommand(long), 10_000)) === encodeAnswer({ ok: true, text: long })).toBe(true);
  // The sender sees either a broken pipe or an empty answer.
  expect(await askLocally(path, encodeCommand(long.repeat(3)), 10_000).catch(() => "")).toHaveLength(0);
});

test("requests arrive whole, whether or not they come with the connection, and across garbage collections", async () => {
  const path = await echoServer();
  for (let count = 0; count < 600; count++) {
    const socket = connect(path);
    await once(socket, "connect");
    if (count % 2) await sleep(1);
    socket.end(encodeCommand(`number ${count}`));
    expect(await text(socket)).toBe(encodeAnswer({ ok: true, text: `number ${count}` }));
    if (count % 50 === 0) collectGarbage();
  }
});
