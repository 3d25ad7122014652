import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { ClusterCgroups } from "../../../scripts/test-cgroups.ts";
import { openClient } from "../../../src/cluster/open.ts";
import { waitFor } from "../../../src/host/wait.ts";
import { Administrator } from "./administrator.ts";
import { apiServerReady, controlPlaneCommands, controlPlanePki } from "./control-plane.ts";
import { pauseImage, toolsImage } from "./images.ts";
import { Machine } from "./machine.ts";
import {
  copyPki,
  importImage,
  installStockCni,
  PKI_DIRECTORY,
  type ProxyMode,
  setKubeProxy,
  startContainerd,
  startKubelet,
} from "./node-software.ts";
import { Underlay } from "./underlay.ts";

export interface ClusterOptions {
  /** They are named node1, node2 and so on. Default: 3. */
  readonly nodes?: number;
  /** "stock" is the reference bridge plugin, and waits for Ready nodes. Default: "none". */
  readonly cni?: "stock" | "none";
  readonly kubeProxy?: ProxyMode;
  /** Runs the control plane on node1, and not on a machine of its own. */
  readonly controlPlaneOnNode?: boolean;
  readonly dualStack?: boolean;
  readonly admissionPlugins?: readonly string[];
  readonly apiServerFlags?: readonly string[];
  readonly controllerManagerFlags?: readonly string[];
  /** Fields of KubeletConfiguration. */
  readonly kubeletConfig?: object;
}

/** Where a machine goes: its number on the underlay, and a folder for its disk. */
export interface Place {
  readonly name: string;
  readonly host: number;
  readonly directory: string;
  readonly underlay: Underlay;
}

/** Generous, because a cluster shares a few cores with other tests. */
export const PATIENCE = { timeoutMs: Number(process.env.CLUSTER_PATIENCE_MS ?? 180_000), intervalMs: 200 };
const API_PORT = 6443;
const FIRST_HOST = 10;

/** A real Kubernetes cluster in namespaces. Its disks are in the sandbox's /run, and vanish with it. */
export class Cluster extends Administrator {
  readonly nodes: Machine[] = [];
  controlPlane!: Machine;
  /** The test's own address on the nodes' network. */
  outsideAddress = "";
  /** Image archives that every node has, and that a new node gets. */
  readonly #images: Uint8Array[] = [];
  #options: ClusterOptions = {};
  #directory = "";
  #underlay!: Underlay;
  #cgroups!: ClusterCgroups;

  /** Resolves once every node is registered and has a pod CIDR. */
  static async start(options: ClusterOptions = {}): Promise<Cluster> {
    const underlay = await Underlay.create();
    const directory = mkdtempSync("/run/cluster-");
    const host = FIRST_HOST + (options.controlPlaneOnNode ? 1 : 0);
    const pki = await controlPlanePki(join(directory, "pki"), underlay.address(host), API_PORT);
    const cluster = new Cluster(pki, await openClient(pki.path("admin.conf")));
    cluster.outsideAddress = underlay.address(1);
    cluster.#options = options;
    cluster.#directory = directory;
    cluster.#underlay = underlay;
    cluster.#cgroups = new ClusterCgroups();
    cluster.controlPlane = cluster.#machine(options.controlPlaneOnNode ? "node1" : "control", host);
    try {
      await cluster.#bringUp();
      return cluster;
    } catch (error) {
      const logs = cluster.recentLogs();
      await cluster.stop();
      throw new Error(`The cluster did not start: ${error}\n${logs}`, { cause: error });
    }
  }

  get podCidrs(): string {
    return this.#options.dualStack ? "10.244.0.0/16,fd00:244::/56" : "10.244.0.0/16";
  }

  node(name: string): Machine {
    const found = this.nodes.find((node) => node.name === name);
    if (!found) throw new Error(`There is no node ${name}`);
    return found;
  }

  /** Resolves once it is registered and has a pod CIDR. It has no CNI config. */
  async addNode(): Promise<Machine> {
    const node = await this.#prepareNode();
    await this.#join(node);
    return node;
  }

  /** As `addNode`, for a machine of another sort, which `start` gives with its runtime running. */
  async adoptNode<M extends Machine>(start: (place: Place) => Promise<M>, kubeletConfig: object): Promise<M> {
    const number = this.nodes.length + 1;
    const node = await start({
      name: `node${number}`,
      host: FIRST_HOST + number,
      directory: this.#directory,
      underlay: this.#underlay,
    });
    this.nodes.push(node);
    for (const archive of this.#images) await importImage(node, archive);
    await this.#join(node, kubeletConfig);
    return node;
  }

  async importImage(archive: Uint8Array): Promise<void> {
    this.#images.push(archive);
    await Promise.all(this.nodes.map((node) => importImage(node, archive)));
  }

  /** Also removes the rules of the mode before. */
  async setKubeProxy(mode: ProxyMode, nodes: readonly Machine[] = this.nodes): Promise<void> {
    await Promise.all(nodes.map((node) => setKubeProxy(node, mode, this.podCidrs)));
  }

  async installStockCni(nodes: readonly Machine[] = this.nodes): Promise<void> {
    for (const node of nodes) {
      const others = this.nodes.filter((other) => other !== node);
      const routes = await Promise.all(
        others.map(async (other) => [await this.subnetOf(other), other.address] as const),
      );
      await installStockCni(node, await this.subnetOf(node), new Map(routes));
    }
  }

  subnetOf(node: Machine): Promise<string> {
    const read = async (): Promise<string | undefined> =>
      (await this.client.get<{ spec: { podCIDR?: string } }>(`/api/v1/nodes/${node.name}`)).spec.podCIDR;
    return waitFor(`${node.name} to register`, read, PATIENCE);
  }

  async condition(node: Machine, type: string): Promise<Record<string, string> | undefined> {
    const { status } = await this.client.get<{ status: { conditions?: Record<string, string>[] } }>(
      `/api/v1/nodes/${node.name}`,
    );
    return status.conditions?.find((condition) => condition.type === type);
  }

  /** Waits for a Ready that was reported since the node last booted. */
  async ready(nodes: readonly Machine[] = this.nodes): Promise<void> {
    for (const node of nodes) {
      const isReady = async (): Promise<boolean> => {
        const { status } = await this.client.get<{ status: { nodeInfo: { bootID: string } } }>(
          `/api/v1/nodes/${node.name}`,
        );
        const sameBoot = status.nodeInfo.bootID === node.readFile("/proc/sys/kernel/random/boot_id").trim();
        return sameBoot && (await this.condition(node, "Ready"))?.status === "True";
      };
      await waitFor(`${node.name} to be Ready`, isReady, PATIENCE);
    }
  }

  /** The end of each unit's log, for a failure's message. */
  recentLogs(lines = 8): string {
    const units = ["etcd", "kube-apiserver", "kube-controller-manager", "containerd", "kubelet", "holdfast"];
    return this.#machines()
      .flatMap((machine) => units.map((unit) => [`${machine.name} ${unit}`, machine.log(unit)] as const))
      .filter(([, log]) => log)
      .map(([title, log]) => `--- ${title}\n${log.trimEnd().split("\n").slice(-lines).join("\n")}`)
      .join("\n");
  }

  async stop(): Promise<void> {
    this.client.close();
    await Promise.all(this.#machines().map((machine) => machine.halt()));
    await this.#cgroups.close();
    await this.#underlay.close();
    rmSync(this.#directory, { recursive: true, force: true });
  }

  async #bringUp(): Promise<void> {
    const { nodes = 3, cni, dualStack } = this.#options;
    await this.controlPlane.boot();
    copyPki(this.controlPlane, this.pki, readdirSync(this.pki.directory));
    const commands = controlPlaneCommands({
      ...this.#options,
      address: this.controlPlane.address,
      port: API_PORT,
      pki: PKI_DIRECTORY,
      data: "/var/lib",
      podCidrs: this.podCidrs,
      serviceCidrs: dualStack ? "10.96.0.0/16,fd00:96::/112" : "10.96.0.0/16",
    });
    const startUnit = (unit: keyof typeof commands): Promise<void> => this.controlPlane.addUnit(unit, commands[unit]);
    await startUnit("etcd");
    await startUnit("kube-apiserver");
    this.#images.push(await pauseImage(this.#directory), await toolsImage());
    for (let count = 0; count < nodes; count++) await this.#prepareNode();
    await apiServerReady(this.client);
    await startUnit("kube-controller-manager");
    await startUnit("kube-scheduler");
    await Promise.all(this.nodes.map((node) => this.#join(node)));
    for (const path of ["serviceaccounts/default", "configmaps/kube-root-ca.crt"])
      await waitFor(path, () => this.client.find(`/api/v1/namespaces/default/${path}`), PATIENCE);
    if (cni !== "stock") return;
    await this.installStockCni();
    await this.ready();
  }

  async #prepareNode(): Promise<Machine> {
    const number = this.nodes.length + 1;
    const name = `node${number}`;
    const node = this.controlPlane.name === name ? this.controlPlane : this.#machine(name, FIRST_HOST + number);
    this.nodes.push(node);
    if (node !== this.controlPlane) await node.boot();
    await startContainerd(node);
    for (const archive of this.#images) await importImage(node, archive);
    return node;
  }

  async #join(node: Machine, kubeletConfig = this.#options.kubeletConfig): Promise<void> {
    const { dualStack = false, kubeProxy = "none" } = this.#options;
    await startKubelet(node, this.pki, dualStack, kubeletConfig);
    await this.subnetOf(node);
    await this.setKubeProxy(kubeProxy, [node]);
  }

  #machine(name: string, host: number): Machine {
    return new Machine(name, host, this.#directory, this.#underlay, this.#cgroups);
  }

  #machines(): Machine[] {
    return [...new Set([this.controlPlane, ...this.nodes])];
  }
}
