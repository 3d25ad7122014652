/** What the database should say about br0, as the operations that would make it so. No I/O. */

import type { Mac } from "../../../kernel/links.ts";
import { ProblemError } from "../../../model/errors.ts";
import { BRIDGE, GATEWAY_PORT } from "../../layout.ts";
import { type Operation, type Row, type Tables, valuesOf } from "./client.ts";

export type DatapathType = "system" | "netdev";

export interface WantedBridge {
  readonly datapathType: DatapathType;
  readonly gatewayMac: Mac;
  readonly mtu: number;
  /** Links that exist already. */
  readonly links: ReadonlySet<string>;
  /** The OpenFlow port numbers to ask for, for some of them. */
  readonly numbers: ReadonlyMap<string, number>;
  /** Whether we would have made a port of that name. Other people's are left alone. */
  isOurs(name: string): boolean;
}

const OWNER = ["owner", "holdfast"];

const isMarked = (bridge: Row): boolean => valuesOf(bridge.external_ids).some((pair) => `${pair}` === `${OWNER}`);
const reference = (uuid: string): unknown => ["uuid", uuid];
const byUuid = (uuid: string): unknown => [["_uuid", "==", reference(uuid)]];
const set = (values: readonly unknown[]): unknown => ["set", values];

/** One transaction, so that the database never holds a bridge without its ports. Empty when all is well. */
export function bridgeOperations(tables: Tables, wanted: WantedBridge): Operation[] {
  const [uuid, bridge] = findByName(tables.Bridge, BRIDGE) ?? [];
  const ports = new Map(
    valuesOf(bridge?.ports ?? set([])).map((port) => [`${tables.Port.get(`${port}`)?.name}`, `${port}`]),
  );
  const settings = { fail_mode: "secure", datapath_type: wanted.datapathType };
  const gateway = { type: "internal", mac: wanted.gatewayMac, mtu_request: wanted.mtu };
  const names = [GATEWAY_PORT, ...wanted.links];
  const missing = names.filter((name) => !ports.has(name));
  const operations = insertPorts(tables, missing, gateway, wanted.numbers);
  const added = set(missing.map((name) => ["named-uuid", `port_${name}`]));
  if (!uuid || !bridge) return [...operations, ...insertBridge(tables, { ...settings, ports: added })];

  const ours = isMarked(bridge);
  const strangers = [...ports.keys()].filter((name) => name !== BRIDGE && !wanted.isOurs(name));
  if (!ours && strangers.length > 0) {
    throw new ProblemError(
      "ovs-bridge-in-use",
      `${BRIDGE} is not Holdfast's, and has the ports ${strangers.join(", ")}`,
    );
  }
  const removed = [...ports].filter(
    ([name]) => wanted.isOurs(name) && name !== GATEWAY_PORT && !wanted.links.has(name),
  );
  if (missing.length > 0 || removed.length > 0 || !ours) {
    const mutations = [
      ["ports", "insert", added],
      ["ports", "delete", set(removed.map(([, port]) => reference(port)))],
      ["external_ids", "delete", set([OWNER[0]])],
      ["external_ids", "insert", ["map", [OWNER]]],
    ];
    operations.push({ op: "mutate", table: "Bridge", where: byUuid(uuid), mutations });
  }
  return [
    ...operations,
    ...update(tables, "Bridge", BRIDGE, settings),
    ...update(tables, "Interface", GATEWAY_PORT, gateway),
  ];
}

export function portRemoval(tables: Tables, name: string): Operation[] {
  const [port] = findByName(tables.Port, name) ?? [];
  const where = [["name", "==", BRIDGE]];
  return port ? [{ op: "mutate", table: "Bridge", where, mutations: [["ports", "delete", reference(port)]] }] : [];
}

/** The whole bridge, if it is ours. */
export function bridgeRemoval(tables: Tables): Operation[] {
  const [uuid, bridge] = findByName(tables.Bridge, BRIDGE) ?? [];
  if (!uuid || !bridge || !isMarked(bridge)) return [];
  return [{ op: "mutate", table: "Open_vSwitch", where: [], mutations: [["bridges", "delete", reference(uuid)]] }];
}

/** An OpenFlow port number, or why there is none. */
export type PortState = number | { readonly error: string };

/** By name, once there is a bridge of ours. A port that ovs-vswitchd has not got to yet is absent. */
export function portStates(tables: Tables): Map<string, PortState> | undefined {
  const [, bridge] = findByName(tables.Bridge, BRIDGE) ?? [];
  if (!bridge || !isMarked(bridge)) return undefined;
  const states = new Map<string, PortState>();
  for (const { name, ofport, error } of tables.Interface.values()) {
    if (typeof ofport !== "number") continue;
    states.set(`${name}`, ofport > 0 ? ofport : { error: `${valuesOf(error)[0] ?? "no reason given"}` });
  }
  return states;
}

function findByName(rows: Map<string, Row>, name: string): [string, Row] | undefined {
  return [...rows].find(([, row]) => row.name === name);
}

function insertPorts(
  tables: Tables,
  names: readonly string[],
  gateway: Row,
  numbers: WantedBridge["numbers"],
): Operation[] {
  // Without this kind of QoS, ovs-vswitchd removes the queue that limits a pod's bandwidth.
  const handsOff = { type: "linux-noop" };
  const [found] = [...tables.QoS].find(([, row]) => row.type === handsOff.type) ?? [];
  const qos = found ? reference(found) : ["named-uuid", "qos"];
  const ports = names.flatMap((name) => [
    {
      op: "insert",
      table: "Interface",
      "uuid-name": `interface_${name}`,
      row: { name, ofport_request: numbers.get(name), ...(name === GATEWAY_PORT && gateway) },
    },
    {
      op: "insert",
      table: "Port",
      "uuid-name": `port_${name}`,
      row: { name, qos, interfaces: ["named-uuid", `interface_${name}`] },
    },
  ]);
  return found || names.length === 0
    ? ports
    : [{ op: "insert", table: "QoS", "uuid-name": "qos", row: handsOff }, ...ports];
}

function insertBridge(tables: Tables, columns: Row): Operation[] {
  const bridges = ["named-uuid", "bridge"];
  // In-band control would add hidden flows that forward around ours.
  const marks = { external_ids: ["map", [OWNER]], other_config: ["map", [["disable-in-band", "true"]]] };
  return [
    { op: "insert", table: "Bridge", "uuid-name": "bridge", row: { name: BRIDGE, ...marks, ...columns } },
    // A database that was just created has no root row until somebody makes one.
    tables.Open_vSwitch.size === 0
      ? { op: "insert", table: "Open_vSwitch", row: { bridges } }
      : { op: "mutate", table: "Open_vSwitch", where: [], mutations: [["bridges", "insert", bridges]] },
  ];
}

function update(tables: Tables, table: "Bridge" | "Interface", name: string, columns: Row): Operation[] {
  const [uuid, row] = findByName(tables[table], name) ?? [];
  const differs = Object.entries(columns).some(([column, value]) => row?.[column] !== value);
  return uuid && differs ? [{ op: "update", table, where: byUuid(uuid), row: columns }] : [];
}
