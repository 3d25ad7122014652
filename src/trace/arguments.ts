import { type Address, type Port, type Protocol, parseAddress, parsePort, parseProtocol } from "../model/address.ts";
import { UsageError } from "../model/errors.ts";

export type Reference =
  | { readonly address: Address }
  | { readonly kind: string | undefined; readonly namespace: string; readonly name: string };

export interface Target {
  readonly reference: Reference;
  readonly port: Port | string | undefined;
  /** Absent: that of the named or Service port, and otherwise TCP. */
  readonly protocol: Protocol | undefined;
}

/** With the short names that kubectl takes. */
const KINDS: Readonly<Record<string, readonly string[]>> = {
  Pod: ["po"],
  Service: ["svc"],
  Node: ["no"],
  Deployment: ["deploy"],
  StatefulSet: ["sts"],
  DaemonSet: ["ds"],
  ReplicaSet: ["rs"],
  Job: [],
  CronJob: ["cj"],
};

function kindNamed(word: string): string | undefined {
  const spellings = (kind: string): string[] => [kind.toLowerCase(), `${kind.toLowerCase()}s`, ...(KINDS[kind] ?? [])];
  return Object.keys(KINDS).find((kind) => spellings(kind).includes(word.toLowerCase()));
}

/** `[KIND/][NAMESPACE/]NAME`, a Service's DNS name, or an address. */
export function parseReference(text: string, defaultNamespace: string): Reference {
  const address = parseAddress(text.replace(/^\[(.*)\]$/, "$1"));
  if (address) return { address };
  const [, service, serviceNamespace] = /^([^./]+)\.([^./]+)\.svc(?:\.[^/]*)?$/.exec(text) ?? [];
  if (service && serviceNamespace) return { kind: "Service", namespace: serviceNamespace, name: service };
  const words = text.split("/");
  const kind = words.length > 1 ? kindNamed(words[0] ?? "") : undefined;
  const [name = "", namespace = defaultNamespace, ...rest] = words.slice(kind ? 1 : 0).reverse();
  if (rest.length > 0 || ![name, namespace].every((word) => /^[a-z0-9][a-z0-9.-]*$/i.test(word))) {
    throw new UsageError(`"${text}" is neither an address nor [KIND/][NAMESPACE/]NAME, such as pod/shop/web-1.`);
  }
  return { kind, namespace, name };
}

/** A reference, then `:PORT` or `:PORT/PROTOCOL`. An IPv6 address needs brackets before a port. */
export function parseTarget(text: string, defaultNamespace: string): Target {
  const [, name, port, protocol] = /^(\[.*\]|[^:]*):([^:/]*)(?:\/([^:/]*))?$/.exec(text) ?? [];
  const reference = parseReference(name ?? text, defaultNamespace);
  if (port === undefined) return { reference, port: undefined, protocol: undefined };
  const parsedPort = /^[a-z0-9-]*[a-z][a-z0-9-]*$/.test(port) ? port : /^\d+$/.test(port) && parsePort(Number(port));
  if (!parsedPort) throw new UsageError(`"${port}" is not a port: give a number from 1 to 65535, or a port's name.`);
  const parsedProtocol = protocol === undefined ? undefined : parseProtocol(protocol);
  if (protocol !== undefined && !parsedProtocol) throw new UsageError(`"${protocol}" is not tcp, udp or sctp.`);
  return { reference, port: parsedPort, protocol: parsedProtocol };
}
