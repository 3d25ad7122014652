import type { Agent } from "node:http";
import { HttpsProxyAgent } from "https-proxy-agent";
import { SocksProxyAgent } from "socks-proxy-agent";
import { AGENT_OPTIONS } from "./transport.ts";

export function proxyAgent(proxy: URL): Agent {
  if (!proxy.protocol.startsWith("socks")) return new HttpsProxyAgent(proxy, AGENT_OPTIONS);
  // Go leaves names for the proxy to resolve, which this library calls socks5h.
  return new SocksProxyAgent(proxy.href.replace(/^socks5:/, "socks5h:"), AGENT_OPTIONS);
}
