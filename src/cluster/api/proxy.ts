/** Which proxy leads to an API server, by the rules of Go's net/http. */
import { BlockList, isIP } from "node:net";

const LOOPBACK = ["localhost", "127.0.0.0/8", "::1"];

/** The error leaves the text out, since it may hold a password. */
export function parseProxy(origin: string, text: string): URL {
  const address = text.includes("://") ? text : `http://${text}`;
  if (/^(https?|socks5h?):/i.test(address) && URL.canParse(address)) return new URL(address);
  throw new Error(`${origin} must be an http, https or socks5 URL`);
}

export function environmentProxy(server: URL, environment: NodeJS.ProcessEnv = process.env): URL | undefined {
  const read = (name: string): string => environment[name] || environment[name.toLowerCase()] || "";
  const variable = server.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  if (!read(variable)) return undefined;
  const exceptions = [...LOOPBACK, ...read("NO_PROXY").toLowerCase().split(",")];
  return exceptions.some((entry) => covers(entry.trim(), server)) ? undefined : parseProxy(variable, read(variable));
}

/** An entry of NO_PROXY is `*`, a CIDR, or an address or domain with an optional port. */
function covers(entry: string, server: URL): boolean {
  if (entry === "*") return true;
  const host = withoutBrackets(server.hostname);
  const [, name = entry, port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
  if (port && port !== (server.port || (server.protocol === "https:" ? "443" : "80"))) return false;
  if (isIP(host)) return holdsAddress(withoutBrackets(name), host);
  // ".example.com" and "*.example.com" mean only the names below it.
  const domain = name.replace(/^\*\./, ".");
  return domain.startsWith(".") ? host.endsWith(domain) : domain !== "" && `.${host}`.endsWith(`.${domain}`);
}

function holdsAddress(range: string, address: string): boolean {
  const [first = "", length] = range.split("/");
  if (isIP(first) !== isIP(address)) return false;
  const family = isIP(address) === 4 ? "ipv4" : "ipv6";
  const bits = family === "ipv4" ? 32 : 128;
  if (length !== undefined && !(/^\d+$/.test(length) && Number(length) <= bits)) return false;
  const subnet = new BlockList();
  subnet.addSubnet(first, Number(length ?? bits), family);
  return subnet.check(address, family);
}

const withoutBrackets = (host: string): string => host.replace(/^\[(.*)\]$/, "$1");
