import { expect, test } from "vitest";
import { environmentProxy } from "./proxy.ts";

test.for([
  ["https://api.example.com", "", true],
  ["https://localhost:6443", "", false],
  ["https://127.0.0.2:6443", "", false],
  ["https://[::1]:6443", "", false],
  ["https://api.example.com", "*", false],
  ["https://api.example.com", "other.org, Example.com", false],
  ["https://notexample.com", "example.com", true],
  ["https://example.com", ".example.com", true],
  ["https://api.example.com", "*.example.com", false],
  ["https://api.example.com", "example.com:443", false],
  ["https://api.example.com:6443", "example.com:443", true],
  ["https://10.1.2.3:6443", "10.0.0.0/8", false],
  ["https://10.1.2.3:6443", "10.0.0.0/16,10.0.0.0/99,2.3,", true],
  ["https://10.1.2.3:6443", "10.1.2.3:6443", false],
  ["https://[fd00::5]:6443", "fd00::/64", false],
  ["https://[fd00::5]:6443", "[fd00::5]:6443", false],
] as const)("%s with no_proxy=%s goes through the proxy: %s", ([server, exceptions, proxied]) => {
  const proxy = environmentProxy(new URL(server), { https_proxy: "proxy.example:3128", no_proxy: exceptions });
  expect(proxy?.href).toBe(proxied ? "http://proxy.example:3128/" : undefined);
});
