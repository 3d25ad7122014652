import { type Address, familyOf } from "../model/address.ts";
import { UsageError } from "../model/errors.ts";
import type { Service } from "../model/objects.ts";
import type { Connection } from "../plan/policy/evaluate.ts";
import type { Reference, Target } from "./arguments.ts";
import { find, labelOfService, type Party, partyAt } from "./parties.ts";
import { type Context, egressStep, followPath, type Setup } from "./path.ts";
import type { Trace } from "./report.ts";
import { type Journey, leavingAs, portOfService, throughHeadless, throughService } from "./service.ts";
import type { World } from "./world.ts";

const DEFAULTS: Setup = { datapath: "linux", routing: "vxlan" };

const isService = (found: Party | Service): found is Service => "ports" in found;

/** What happens to one new connection, step by step. */
export function trace(world: World, origin: Reference, target: Target, setup: Setup = DEFAULTS): Trace {
  const context: Context = { ...setup, world, notes: new Set() };
  const from = clientOf(context, find(world, origin, "Pod"));
  const to = find(world, target.reference, "Service");
  const label = isService(to) ? labelOfService(to) : to.label;
  if (isService(to) && to.type === "ExternalName") {
    throw new UsageError(`${label} is only a DNS alias. Trace the address that it resolves to.`);
  }
  const port = isService(to) ? portOfService(to, target) : portOf(to, target);
  if (!port) context.notes.add("No port was given, so this traces a ping, which only a rule without ports allows.");

  const headless = isService(to) && to.headless;
  const addresses = isService(to) ? (headless ? from.addresses : to.clusterAddresses) : to.addresses;
  const connection = { ...addressPair(from, addresses, label), port };
  const { steps, paths } = headless
    ? throughHeadless(context, from, to, connection)
    : journey(context, from, connection);
  const allowed = steps.every((step) => step.passes) ? paths.filter((path) => path.allowed).length : 0;
  return {
    schemaVersion: 1,
    from: from.label,
    to: label,
    protocol: port?.protocol ?? "icmp",
    port: port?.number,
    verdict: allowed === 0 ? "denied" : allowed === paths.length ? "allowed" : "partial",
    steps,
    paths,
    notes: [...context.notes],
  };
}

function journey(context: Context, from: Party, connection: Connection): Journey {
  const found = throughService(context, from, connection) ?? throughHostPort(context, from, connection);
  const nodeName = from.kind === "outside" ? partyAt(context.world, connection.destination).nodeName : from.nodeName;
  const hop = { nodeName, masquerade: false, entered: false };
  return found ?? { steps: [], paths: [followPath(context, from, connection, hop)] };
}

function throughHostPort(context: Context, from: Party, connection: Connection): Journey | undefined {
  const { world } = context;
  const { source, destination, port } = connection;
  const node = world.nodeAt(destination);
  if (!node || !port) return undefined;
  for (const pod of world.pods.filter(({ nodeName }) => nodeName === node.name)) {
    const mapping = pod.hostPorts.find(
      ({ protocol, hostPort, hostAddress = destination }) =>
        protocol === port.protocol && hostPort === port.number && [destination, "0.0.0.0", "::"].includes(hostAddress),
    );
    const backend = pod.addresses.find((address) => familyOf(address) === familyOf(destination));
    if (!mapping || !backend) continue;
    const entered = from.nodeName !== node.name;
    const translated = {
      source: entered && from.kind === "pod" ? leavingAs(world, from, source) : source,
      destination: backend,
      port: { ...port, number: mapping.containerPort },
    };
    return {
      steps: [
        ...(entered ? [egressStep(context, from, connection)] : []),
        { step: "service", passes: true, text: `${port.number}/${port.protocol} is a host port on Node ${node.name}` },
      ],
      paths: [followPath(context, from, translated, { nodeName: node.name, masquerade: false, entered })],
    };
  }
  return undefined;
}

function clientOf({ world, notes }: Context, found: Party | Service): Party {
  if (!isService(found)) return found;
  const [endpoint] = world.slicesOf(found).slices.flatMap((slice) => slice.endpoints);
  if (!endpoint) throw new UsageError(`${labelOfService(found)} has no pod to trace from.`);
  const party = partyAt(world, endpoint.address);
  notes.add(`A Service sends nothing itself, so this starts from ${party.label}, which is behind it.`);
  return { ...party, addresses: party.pod?.addresses ?? party.addresses };
}

function portOf(to: Party, { port, protocol }: Target): Connection["port"] {
  if (typeof port !== "string") return port && { protocol: protocol ?? "tcp", number: port };
  const declared = to.pod?.namedPorts ?? [];
  const named = declared.find((it) => it.name === port && (protocol ?? it.protocol) === it.protocol);
  if (named) return { protocol: named.protocol, number: named.port };
  const names = declared.map((it) => `${it.name}/${it.protocol}`).join(", ");
  throw new UsageError(`${to.label} has no port named ${port}.${names && ` It has: ${names}.`}`);
}

/** In the destination's first family that the client has too. */
function addressPair(from: Party, destinations: readonly Address[], label: string): Omit<Connection, "port"> {
  for (const destination of destinations) {
    const source = from.addresses.find((address) => familyOf(address) === familyOf(destination));
    if (source) return { source, destination };
  }
  throw new UsageError(`${from.label} and ${label} have no IP family in common.`);
}
