import type { Sysctls } from "../../kernel/sysctl.ts";
import type { Family } from "../../model/address.ts";
import { ProblemError } from "../../model/errors.ts";
import { GATEWAY_PORT, ownLink } from "../layout.ts";

/** Gives the sysctls that were off. */
export function enableForwarding(sysctls: Sysctls, families: readonly Family[], ownLinks: readonly string[]): string[] {
  const names = families.flatMap((family) => {
    if (family === 4) return ["net/ipv4/ip_forward", ...ownLinks.map((link) => `net/ipv4/conf/${link}/forwarding`)];
    const name = "net/ipv6/conf/all/forwarding";
    if (sysctls.read(name) === undefined) throw new ProblemError("kernel-feature-missing", "IPv6 is disabled");
    if (sysctls.read(name) === "0") keepRouterAdvertisements(sysctls);
    return [name];
  });
  return names.filter((name) => sysctls.read(name) === "0" && sysctls.ensure(name, "1"));
}

/** Forwarding makes the kernel ignore advertisements, and a node that relies on them would lose its default route. */
function keepRouterAdvertisements(sysctls: Sysctls): void {
  for (const link of sysctls.list("net/ipv6/conf")) {
    if (/^(all|default|lo|veth.*)$/.test(link) || (ownLink(link) && link !== GATEWAY_PORT)) continue;
    const name = `net/ipv6/conf/${link}/accept_ra`;
    if (sysctls.read(name) === "1") sysctls.ensure(name, "2");
  }
}
