import { GATEWAY_MAC } from "../datapath/layout.ts";
import { podMac } from "../datapath/pods/pod-datapath.ts";
import { everywhere, type PodAddress } from "../datapath/pods/pod-link.ts";
import { cidrOf, familyOf } from "../model/address.ts";
import { field, isJson, type Json, listField, type Sandbox, type Version } from "./request.ts";

export interface Added {
  readonly addresses: readonly PodAddress[];
  readonly mtu: number;
}

/** Reads what earlier plugins made, so that a bad `prevResult` is refused before anything is created. */
export function prepareResult(version: Version, config: Json, sandbox: Sandbox): (added: Added) => Json {
  const previous = field(config, "prevResult");
  const [interfaces = [], ips = [], routes = []] = ["interfaces", "ips", "routes"].map((name) =>
    listField(previous, name),
  );
  const rest = Object.entries(isJson(previous) ? previous : {}).filter(
    ([key]) => !/^(cniVersion|interfaces|ips|routes)$/i.test(key),
  );
  return ({ addresses, mtu }) => {
    const size = version >= "1.1.0" ? { mtu } : {};
    return {
      cniVersion: version,
      interfaces: [
        ...interfaces,
        { name: sandbox.id, mac: GATEWAY_MAC, ...size },
        { name: sandbox.interfaceName, mac: podMac(sandbox.id), ...size, sandbox: sandbox.netns },
      ],
      ips: [
        ...ips,
        ...addresses.map(({ address, gateway }) => ({
          ...(version < "1.0.0" && { version: String(familyOf(address)) }),
          address: cidrOf(address),
          gateway,
          interface: interfaces.length + 1,
        })),
      ],
      routes: [...routes, ...addresses.map(({ address, gateway }) => ({ dst: everywhere(address), gw: gateway }))],
      ...Object.fromEntries(rest),
    };
  };
}
