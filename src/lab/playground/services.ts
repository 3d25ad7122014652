import { type Address, addressAt, type Cidr, familyOf } from "../../model/address.ts";
import type { Pod, Service } from "../../model/objects.ts";
import type { Raw } from "./declared.ts";

const SERVICE_RANGE = "10.96.0.0/16" as Cidr;

export interface RunningPod {
  readonly pod: Pod;
  readonly nodeName: string;
  readonly addresses: readonly Address[];
}

/** Does for a Service what the API server and the slice controller would: gives it an address, and endpoints. */
export function realise(
  raw: Raw,
  service: Service,
  serial: number,
  pods: readonly RunningPod[],
): { address: string; objects: object[] } {
  const { namespace, name, selector } = service;
  if (service.headless || service.type === "ExternalName") return { address: "no address", objects: [] };
  const addresses = service.clusterAddresses[0]
    ? service.clusterAddresses
    : [addressAt(SERVICE_RANGE, BigInt(10 + serial))];
  const allocated = { ...raw, spec: { ...raw.spec, clusterIP: addresses[0], clusterIPs: addresses } };
  const chosen = pods.filter(
    ({ pod }) =>
      selector &&
      pod.namespace === namespace &&
      Object.entries(selector).every(([key, value]) => pod.labels[key] === value),
  );
  // A slice for each pod, because a named target port can differ between pods.
  const slices = chosen.flatMap(({ pod, nodeName, addresses: own }) =>
    own.map((address) => ({
      apiVersion: "discovery.k8s.io/v1",
      kind: "EndpointSlice",
      metadata: {
        namespace,
        name: `${name}.${pod.name}.v${familyOf(address)}`,
        labels: { "kubernetes.io/service-name": name },
      },
      addressType: `IPv${familyOf(address)}`,
      endpoints: [{ addresses: [address], nodeName }],
      ports: service.ports.flatMap(({ name: portName, protocol, targetPort }) => {
        const port =
          typeof targetPort === "number" ? targetPort : pod.namedPorts.find((named) => named.name === targetPort)?.port;
        return port ? [{ name: portName, protocol: protocol.toUpperCase(), port }] : [];
      }),
    })),
  );
  return { address: addresses.join(" "), objects: [allocated, ...slices] };
}
