import type { Address } from "../../model/address.ts";
import type { Bandwidth, HostPort, NamedPort, Pod } from "../../model/objects.ts";
import type { Resource } from "../source.ts";
import { Field, NONE } from "./field.ts";
import {
  address,
  dnsLabel,
  dnsName,
  labels,
  namespaceOf,
  optionalPort,
  port,
  protocol,
  timestamp,
  uid,
} from "./values.ts";

export const PODS: Resource<Pod> = {
  kind: "Pod",
  apiVersion: "v1",
  plural: "pods",
  namespaced: true,
  parse(raw, strict) {
    const root = new Field(raw, strict);
    const metadata = root.get("metadata");
    const annotations = metadata.get("annotations");
    const spec = root.get("spec");
    const hostNetwork = spec.get("hostNetwork").boolean(false);
    const ports = declaredPorts(spec);
    const phase = root.get("status").get("phase").value;
    const finished = phase === "Succeeded" || phase === "Failed";
    return {
      namespace: namespaceOf(metadata),
      name: dnsName(metadata.get("name")),
      uid: annotations.get("kubernetes.io/config.mirror").tolerant(uid) ?? uid(metadata.get("uid")),
      labels: labels(metadata.get("labels")),
      nodeName: spec.get("nodeName").optional(dnsName),
      hostNetwork,
      addresses: finished ? NONE : addresses(root.get("status")),
      finished,
      namedPorts: collect(ports, namedPort),
      // On the host's network a container binds its port itself.
      hostPorts: hostNetwork ? NONE : collect(ports, hostPort),
      bandwidth: bandwidth(annotations),
      terminating: metadata.get("deletionTimestamp").present,
      created: timestamp(metadata.get("creationTimestamp")),
    };
  },
};

/** The ports of containers, then of sidecars: init containers that keep running. */
function declaredPorts(spec: Field): readonly Field[] {
  const portsOf = (container: Field): readonly Field[] => container.get("ports").list((entry) => entry);
  const sidecars = spec
    .get("initContainers")
    .list((container) => (container.get("restartPolicy").value === "Always" ? portsOf(container) : undefined));
  return [...spec.get("containers").list(portsOf), ...sidecars].flat();
}

function collect<T>(fields: readonly Field[], read: (field: Field) => T | undefined): readonly T[] {
  const found = fields.map(read).filter((item) => item !== undefined);
  // Copied to save memory: V8 gives the result of `filter` room for sixteen more items.
  return found.length === 0 ? NONE : found.slice();
}

function namedPort(entry: Field): NamedPort | undefined {
  const name = entry.get("name").optional(dnsLabel);
  if (name === undefined) return undefined;
  return { name, protocol: protocol(entry.get("protocol")), port: port(entry.get("containerPort")) };
}

function hostPort(entry: Field): HostPort | undefined {
  const number = optionalPort(entry.get("hostPort"));
  if (number === undefined) return undefined;
  const hostAddress = entry.get("hostIP").tolerant(address);
  // Without its address the port would open on every address, which is more than was asked.
  if (hostAddress === undefined && entry.get("hostIP").value) return undefined;
  return {
    protocol: protocol(entry.get("protocol")),
    hostPort: number,
    containerPort: port(entry.get("containerPort")),
    hostAddress,
  };
}

function addresses(status: Field): readonly Address[] {
  const all = status.get("podIPs").list((entry) => address(entry.get("ip")));
  if (all.length > 0) return all;
  return status.get("podIP").optional((single) => [address(single)]) ?? NONE;
}

function bandwidth(annotations: Field): Bandwidth | undefined {
  const ingress = annotations.get("kubernetes.io/ingress-bandwidth").tolerant(rate);
  const egress = annotations.get("kubernetes.io/egress-bandwidth").tolerant(rate);
  return ingress === undefined && egress === undefined ? undefined : { ingress, egress };
}

/** A Kubernetes quantity, within the bounds that runtimes accept. */
function rate(field: Field): number {
  const text = typeof field.value === "number" ? String(field.value) : field.text();
  const [, digits, decimal, binary] =
    /^\+?((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?:([kMGTP])|([KMGTP])i)?$/.exec(text) ?? [];
  const scale = binary ? 1024 ** ("KMGTP".indexOf(binary) + 1) : 1000 ** ("kMGTP".indexOf(decimal ?? "-") + 1);
  const bits = Math.round(Number(digits) * scale);
  return bits >= 1e3 && bits <= 1e15 ? bits : field.expected("bits a second from 1k to 1P, such as 10M");
}
