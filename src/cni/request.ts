import { parseAddress, parsePort, parseProtocol } from "../model/address.ts";
import type { AttachmentId } from "../model/attachment.ts";
import { errorMessage } from "../model/errors.ts";
import type { Bandwidth, HostPort } from "../model/objects.ts";
import { CniError } from "./error.ts";
import { attachmentId, networkTag } from "./identity.ts";
import type { WireRequest } from "./wire.ts";

export const VERSIONS = ["0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"] as const;
export type Version = (typeof VERSIONS)[number];

const FIRST_VERSION: Readonly<Record<string, Version>> = { CHECK: "0.4.0", GC: "1.1.0", STATUS: "1.1.0" };
const NAME = /^[a-zA-Z0-9][a-zA-Z0-9_.-]*$/;
const KUBERNETES_NAME = /^[a-zA-Z0-9_.:-]{0,253}$/;

export type Json = Readonly<Record<string, unknown>>;

export interface Sandbox {
  readonly id: AttachmentId;
  readonly containerId: string;
  readonly interfaceName: string;
  readonly netns: string;
  readonly netnsFd: number | undefined;
}

export interface AddRequest extends Sandbox {
  readonly network: string;
  readonly namespace: string;
  readonly podName: string;
  readonly podUid: string;
  /** Whether the runtime named a Kubernetes pod. Podman names only a container. */
  readonly isPod: boolean;
  readonly hostPorts: readonly HostPort[] | undefined;
  readonly bandwidth: Bandwidth | undefined;
  readonly deadline: number;
  readonly retry: boolean;
}

export const isJson = (value: unknown): value is Json =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Go matches keys in any letter case, and containerd relies on it. */
export function field(object: unknown, name: string): unknown {
  if (!isJson(object)) return undefined;
  const key = name in object ? name : Object.keys(object).find((other) => other.toLowerCase() === name.toLowerCase());
  return key === undefined ? undefined : (object[key] ?? undefined);
}

export function listField(object: unknown, name: string): unknown[] {
  const value = field(object, name) ?? [];
  if (!Array.isArray(value)) throw new CniError("config", `${name} must be a list`);
  return value;
}

export function parseConfig({ command, config }: WireRequest): { config: Json; version: Version } {
  let parsed: unknown;
  try {
    parsed = JSON.parse(config);
  } catch (error) {
    throw new CniError("decode", `the network config is not JSON: ${errorMessage(error)}`);
  }
  if (!isJson(parsed)) throw new CniError("decode", "the network config is not a JSON object");
  const stated = field(parsed, "cniVersion");
  const version = VERSIONS.find((candidate) => candidate === stated);
  if (!version)
    throw new CniError("version", `cniVersion ${JSON.stringify(stated)} is not one of ${VERSIONS.join(", ")}`);
  const first = FIRST_VERSION[command] ?? version;
  if (version < first) throw new CniError("version", `${command} needs cniVersion ${first} or later`);
  return { config: parsed, version };
}

export function parseSandbox({ containerId, interfaceName, netns, netnsFd }: WireRequest): Sandbox {
  if (!NAME.test(containerId)) throw new CniError("environment", "CNI_CONTAINERID is missing or not valid");
  // The kernel reads % as a pattern, and would choose the name itself.
  if (!/^(?!\.\.?$)[^/:%\s]+$/.test(interfaceName) || Buffer.byteLength(interfaceName) > 15) {
    throw new CniError("environment", "CNI_IFNAME must be 1 to 15 bytes, without '/', ':', '%' or white space");
  }
  if (!netns) throw new CniError("environment", "CNI_NETNS is missing");
  return { id: attachmentId(containerId, interfaceName), containerId, interfaceName, netns, netnsFd };
}

export function parseNetwork(config: Json): string {
  const name = field(config, "name");
  if (typeof name !== "string" || !NAME.test(name)) throw new CniError("config", "the network has no valid name");
  return networkTag(name);
}

export function parseAdd(request: WireRequest, config: Json): AddRequest {
  const args = Object.fromEntries(request.args.split(";").map((pair) => pair.split(/=(.*)/s, 2)));
  const argument = (name: string, longest: number): string => {
    const value = String(field(args, name) ?? "");
    if (KUBERNETES_NAME.test(value) && value.length <= longest) return value;
    throw new CniError("environment", `CNI_ARGS has a ${name} that is not valid`);
  };
  const runtime = field(config, "runtimeConfig");
  const hostPorts = listField(runtime, "portMappings").flatMap(parseHostPort);
  const namespace = argument("K8S_POD_NAMESPACE", 63);
  return {
    ...parseSandbox(request),
    network: parseNetwork(config),
    namespace: namespace || "default",
    podName: argument("K8S_POD_NAME", 253),
    podUid: argument("K8S_POD_UID", 64),
    isPod: namespace !== "",
    hostPorts: hostPorts.length > 0 ? hostPorts : undefined,
    bandwidth: parseBandwidth(field(runtime, "bandwidth"), "ingressRate", "egressRate"),
    deadline: request.deadline,
    retry: request.retry,
  };
}

export function parseHostPort(mapping: unknown): HostPort[] {
  if (!field(mapping, "hostPort")) return [];
  const protocol = parseProtocol(String(field(mapping, "protocol") || "tcp"));
  const hostPort = parsePort(Number(field(mapping, "hostPort")));
  const containerPort = parsePort(Number(field(mapping, "containerPort")));
  const addressText = field(mapping, "hostIP") || field(mapping, "hostAddress");
  const hostAddress = addressText ? parseAddress(String(addressText)) : undefined;
  if (!protocol || !hostPort || !containerPort || (addressText && !hostAddress)) {
    throw new CniError("config", `the port mapping ${JSON.stringify(mapping)} is not valid`);
  }
  return [{ protocol, hostPort, containerPort, hostAddress }];
}

export function parseBandwidth(limits: unknown, ingressKey: string, egressKey: string): Bandwidth | undefined {
  const [ingress, egress] = [ingressKey, egressKey].map((name) => {
    const rate = Number(field(limits, name) ?? 0);
    if (!Number.isSafeInteger(rate) || rate < 0) throw new CniError("config", `bandwidth.${name} is not a rate`);
    return rate || undefined;
  });
  return ingress || egress ? { ingress, egress } : undefined;
}

/** Gives `undefined` when the runtime sent no list, which is not the same as an empty one. */
export function parseValidAttachments(config: Json): Set<AttachmentId> | undefined {
  const keys = Object.keys(config).map((key) => key.toLowerCase());
  const key = ["cni.dev/valid-attachments", "cni.dev/attachments"].find((name) => keys.includes(name));
  if (!key) return undefined;
  return new Set(
    listField(config, key).map((entry) => {
      const [containerId, interfaceName] = [field(entry, "containerID"), field(entry, "ifname")];
      if (typeof containerId === "string" && typeof interfaceName === "string") {
        return attachmentId(containerId, interfaceName);
      }
      throw new CniError("config", `${key} has an entry without containerID and ifname`);
    }),
  );
}
