import type { Address, Port, Protocol } from "../../model/address.ts";
import type { Labels, Requirement, Selector } from "../../model/objects.ts";
import { RefCounts } from "../../model/ref-counts.ts";
import { matches } from "../../model/selector.ts";
import { compareText } from "../../model/text.ts";
import { type Group, NAMESPACE_NAME_LABEL, type PodGroup, type PortGroup, UNSEEN_LABEL } from "./compiled.ts";
import { contentId } from "./content-id.ts";
import type { Owner } from "./owners.ts";
import { NETID_LABEL } from "./tenancy.ts";

export interface MemberChange {
  readonly group: Group;
  readonly address: Address;
  /** Present for a port group. */
  readonly port?: Port;
  readonly joined: boolean;
}

interface LivePodGroup extends PodGroup {
  readonly members: Set<Address>;
}

interface LivePortGroup extends PortGroup {
  readonly members: Map<Address, readonly Port[]>;
}

/** The namespace's labels as they were when its pods were last sorted into groups. */
interface Home {
  labels: Labels;
  readonly owners: Map<Address, Owner>;
}

/** Keeps every group's members true, at a cost that follows the pod or selector that changed. */
export class Groups {
  private readonly podGroups = new Map<string, LivePodGroup>();
  private readonly portGroups = new Map<string, LivePortGroup>();
  private readonly holds = new RefCounts<Group>();
  /** A label that the namespace needs → a label that the pod needs → groups. "" stands for no such label. */
  private readonly index = new Map<string, Map<string, Set<LivePodGroup>>>();
  private readonly homes = new Map<string, Home>();
  private readonly owners = new Map<Address, Owner>();
  private changes: MemberChange[] = [];

  constructor(private readonly labelsOfNamespace: (name: string) => Labels) {}

  ownerOf(address: Address): Owner | undefined {
    return this.owners.get(address);
  }

  addressesIn(namespace: string): Iterable<Address> {
    return this.homes.get(namespace)?.owners.keys() ?? [];
  }

  holdPods(namespaceSelector: Selector, podSelector: Selector): PodGroup {
    const [namespaces, pods] = [canonical(namespaceSelector), canonical(podSelector)];
    const id = contentId([namespaces, pods]);
    let group = this.podGroups.get(id);
    if (!group) {
      group = { kind: "pods", id, namespaces, pods, members: new Set() };
      this.podGroups.set(id, group);
      this.enterIndex(group);
      for (const home of this.homes.values()) {
        if (!selectsNamespace(namespaces, home.labels)) continue;
        for (const [address, owner] of home.owners) if (selects(pods, owner)) group.members.add(address);
      }
    }
    return this.hold(group);
  }

  holdPorts(name: string, protocol: Protocol): PortGroup {
    const key = portKey(name, protocol);
    let group = this.portGroups.get(key);
    if (!group) {
      group = { kind: "ports", id: contentId(key), name, protocol, members: new Map() };
      this.portGroups.set(key, group);
      for (const [address, owner] of this.owners) {
        const ports = portsOf(owner, group);
        if (ports.length > 0) group.members.set(address, ports);
      }
    }
    return this.hold(group);
  }

  release(group: Group): void {
    if (!this.holds.release(group)) return;
    if (group.kind === "ports") this.portGroups.delete(portKey(group.name, group.protocol));
    else this.leaveIndex(group);
  }

  setOwner(address: Address, owner: Owner | undefined): void {
    const before = this.owners.get(address);
    const left = before ? this.groupsSelecting(before) : [];
    if (before) this.homes.get(before.namespace)?.owners.delete(address);
    if (owner) {
      this.owners.set(address, owner);
      this.homeOf(owner.namespace).owners.set(address, owner);
    } else {
      this.owners.delete(address);
    }
    this.move(address, left, owner ? this.groupsSelecting(owner) : []);
    for (const { name, protocol } of [...(before?.namedPorts ?? []), ...(owner?.namedPorts ?? [])]) {
      const group = this.portGroups.get(portKey(name, protocol));
      if (group) this.setPorts(group, address, owner ? portsOf(owner, group) : []);
    }
    if (before && this.homes.get(before.namespace)?.owners.size === 0) this.homes.delete(before.namespace);
  }

  relabelNamespace(name: string): void {
    const home = this.homes.get(name);
    if (!home) return;
    const before = [...home.owners].map(([address, owner]) => ({ address, owner, left: this.groupsSelecting(owner) }));
    home.labels = this.labelsOfNamespace(name);
    for (const { address, owner, left } of before) this.move(address, left, this.groupsSelecting(owner));
  }

  /** In order. The members that a group is created with are not listed. */
  takeChanges(): MemberChange[] {
    const { changes } = this;
    this.changes = [];
    return changes;
  }

  private hold<T extends Group>(group: T): T {
    this.holds.acquire(group);
    return group;
  }

  private homeOf(name: string): Home {
    let home = this.homes.get(name);
    if (!home) {
      home = { labels: this.labelsOfNamespace(name), owners: new Map() };
      this.homes.set(name, home);
    }
    return home;
  }

  private groupsSelecting(owner: Owner): LivePodGroup[] {
    const { labels } = this.homeOf(owner.namespace);
    const podAnchors = anchorsOf(owner.labels ?? {});
    const found: LivePodGroup[] = [];
    for (const namespaceAnchor of anchorsOf(labels)) {
      const byPod = this.index.get(namespaceAnchor);
      if (!byPod) continue;
      for (const podAnchor of podAnchors) {
        for (const group of byPod.get(podAnchor) ?? []) {
          if (selects(group.pods, owner) && selectsNamespace(group.namespaces, labels)) found.push(group);
        }
      }
    }
    return found;
  }

  private move(address: Address, before: readonly LivePodGroup[], after: readonly LivePodGroup[]): void {
    const staying = new Set(after);
    for (const group of before) {
      if (!staying.has(group) && group.members.delete(address)) this.changes.push({ group, address, joined: false });
    }
    for (const group of after) {
      if (group.members.has(address)) continue;
      group.members.add(address);
      this.changes.push({ group, address, joined: true });
    }
  }

  private setPorts(group: LivePortGroup, address: Address, ports: readonly Port[]): void {
    const before = group.members.get(address) ?? [];
    for (const port of before) if (!ports.includes(port)) this.changes.push({ group, address, port, joined: false });
    for (const port of ports) if (!before.includes(port)) this.changes.push({ group, address, port, joined: true });
    if (ports.length > 0) group.members.set(address, ports);
    else group.members.delete(address);
  }

  private enterIndex(group: LivePodGroup): void {
    const byPod = this.index.get(anchorOf(group.namespaces)) ?? new Map<string, Set<LivePodGroup>>();
    this.index.set(anchorOf(group.namespaces), byPod);
    byPod.set(anchorOf(group.pods), (byPod.get(anchorOf(group.pods)) ?? new Set<LivePodGroup>()).add(group));
  }

  private leaveIndex({ id, namespaces, pods }: PodGroup): void {
    const group = this.podGroups.get(id);
    const byPod = this.index.get(anchorOf(namespaces));
    const bucket = byPod?.get(anchorOf(pods));
    this.podGroups.delete(id);
    if (group) bucket?.delete(group);
    if (bucket?.size === 0) byPod?.delete(anchorOf(pods));
    if (byPod?.size === 0) this.index.delete(anchorOf(namespaces));
  }
}

/** A pod whose labels are unknown is picked only by a selector that would pick it whatever they were. */
function selects(selector: Selector, { labels }: Owner): boolean {
  return labels ? matches(selector, labels) : selector.length === 0;
}

/**
 * Until a Namespace object arrives only its name and tenant are known, so it must not match a selector for an absent
 * label.
 */
function selectsNamespace(selector: Selector, labels: Labels): boolean {
  const known = ({ key }: Requirement): boolean => key === NAMESPACE_NAME_LABEL || key === NETID_LABEL;
  return matches(selector, labels) && (!(UNSEEN_LABEL in labels) || selector.every(known));
}

/** So that the same meaning written in another order shares a group. */
function canonical(selector: Selector): Selector {
  return selector
    .map(({ key, operator, values }) => ({ key, operator, values: [...new Set(values)].sort(compareText) }))
    .sort((left, right) => compareText(JSON.stringify(left), JSON.stringify(right)));
}

/** One label that everything the selector picks must have. A namespace's name narrows the most. */
function anchorOf(selector: Selector): string {
  const exact = selector.filter(({ operator, values }) => operator === "In" && values.length === 1);
  const anchor = exact.find(({ key }) => key === NAMESPACE_NAME_LABEL) ?? exact[0];
  return anchor ? `${anchor.key}=${anchor.values[0]}` : "";
}

const anchorsOf = (labels: Labels): string[] => ["", ...Object.keys(labels).map((key) => `${key}=${labels[key]}`)];

const portKey = (name: string, protocol: Protocol): string => `${protocol}/${name}`;

function portsOf({ namedPorts }: Owner, { name, protocol }: PortGroup): Port[] {
  return [...new Set(namedPorts.filter((it) => it.name === name && it.protocol === protocol).map((it) => it.port))];
}
