import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ApiClient } from "../../src/cluster/api-client.ts";
import { Pki } from "../cluster/harness/pki.ts";

async function authorities() {
  const directory = mkdtempSync(join(tmpdir(), "certificates-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const root = await Pki.create(join(directory, "root"), "");
  const intermediate = await Pki.create(join(directory, "intermediate"), "", root);
  const sibling = await Pki.create(join(directory, "sibling"), "", root);
  return { intermediate, sibling };
}

async function ask(signer: Pki, name: string, trusted: Pki) {
  await signer.certify("api", "/CN=api", [name]);
  const keys = { cert: signer.read("api.crt"), key: signer.read("api.key") };
  const server = createServer(keys, (_, response) => response.end('"hello"'));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const client = new ApiClient({
    server: new URL(`https://127.0.0.1:${(server.address() as AddressInfo).port}`),
    credentials: async () => ({ authority: trusted.read("ca.crt") }),
  });
  return client.get("/").catch((error) => error.problem ?? error);
}

test("a cluster CA that is an intermediate is trusted without its root", async () => {
  const { intermediate } = await authorities();
  expect(await ask(intermediate, "IP:127.0.0.1", intermediate)).toBe("hello");
});

test("a certificate from another intermediate of the same root is refused, with the reason", async () => {
  const { intermediate, sibling } = await authorities();
  expect(await ask(sibling, "IP:127.0.0.1", intermediate)).toEqual({
    cause: "apiserver-untrusted",
    detail: expect.stringContaining("is not trusted: unable to"),
  });
});

test("a certificate for another address is refused, with the addresses that it has", async () => {
  const { intermediate } = await authorities();
  expect(await ask(intermediate, "IP:192.0.2.7", intermediate)).toEqual({
    cause: "apiserver-untrusted",
    detail: expect.stringContaining("192.0.2.7"),
  });
});
