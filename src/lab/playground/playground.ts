import { mkdirSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { openSource } from "../../cluster/open.ts";
import type { Source } from "../../cluster/source.ts";
import { replaceFile } from "../../host/files.ts";
import { createLogger } from "../../host/log.ts";
import { PeriodicTask } from "../../host/periodic-task.ts";
import { errorMessage } from "../../model/errors.ts";
import { HOLDFAST } from "../agent-process.ts";
import { Lab } from "../lab.ts";
import { Manifests } from "../manifests.ts";
import type { LabNode } from "../node.ts";
import type { LabPod } from "../pod.ts";
import { listenTcp } from "../sockets.ts";
import { Declared, type WantedPod } from "./declared.ts";
import { realise } from "./services.ts";
import { BIN_DIRECTORY, INDEX_PATH, type LabIndex } from "./session.ts";

const NODE_COUNT = 3;

function sampleManifests(): string {
  const manifests = new Manifests("/run/lab-sample");
  const pod = (name: string, app: string): object => ({
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name, labels: { app } },
    spec: { containers: [{ name: "main", ports: [{ containerPort: 80 }] }] },
  });
  const service = {
    apiVersion: "v1",
    kind: "Service",
    metadata: { name: "web" },
    spec: { selector: { app: "web" }, ports: [{ port: 80 }] },
  };
  manifests.write("sample", pod("client", "client"), pod("web-0", "web"), pod("web-1", "web"), service);
  return manifests.directory;
}

/** No image runs. A pod answers HTTP on the TCP ports that it declares, so that there is something to reach. */
function answerHttp(pod: LabPod): void {
  const server = createServer((request, response) =>
    response.end(
      `${pod.name} on ${pod.nodeName} sees you as ${request.socket.remoteAddress?.replace(/^::ffff:/, "")}\n`,
    ),
  );
  const declared = (pod.options.ports ?? []) as { containerPort?: unknown; protocol?: unknown }[];
  const ports = declared
    .filter(({ protocol }) => (protocol ?? "TCP") === "TCP")
    .map(({ containerPort }) => Number(containerPort));
  for (const port of new Set(ports.length > 0 ? ports : [80]))
    listenTcp(pod, port, (socket) => server.emit("connection", socket));
}

/** Plays the control plane and the kubelets for a folder of objects, inside the sandbox, until it is killed. */
export async function runPlayground(directory: string | undefined): Promise<void> {
  const log = createLogger({ component: "lab" });
  const { source } = await openSource({ manifests: directory ?? sampleManifests(), log });
  const task = new PeriodicTask();
  const declared = new Declared(source, NODE_COUNT, task.wake);
  const [lab] = await Promise.all([Lab.start({ nodes: NODE_COUNT, families: [4, 6] }), source.start()]);
  mkdirSync(BIN_DIRECTORY);
  symlinkSync(HOLDFAST, join(BIN_DIRECTORY, "holdfast"));
  const playground = new Playground(lab, source, declared);
  await task.run(
    () => playground.follow(),
    2000,
    (error) => log.error(errorMessage(error)),
  );
}

class Playground {
  private readonly running = new Map<string, WantedPod & { node: LabNode; host: LabPod }>();
  private readonly serials = new Map<string, number>();
  private written = "";
  private scheduled = 0;

  constructor(
    private readonly lab: Lab,
    private readonly source: Source,
    private readonly declared: Declared,
  ) {}

  async follow(): Promise<void> {
    const notes = this.source.problems().map(({ detail }) => `Left out: ${detail}`);
    const wanted = this.declared.pods();
    for (const [key, { node, host, options }] of this.running) {
      if (JSON.stringify(wanted.get(key)?.options) === JSON.stringify(options)) continue;
      this.running.delete(key);
      await node.removePod(host);
    }
    for (const [key, pod] of wanted) {
      if (pod.pod.hostNetwork) notes.push(`Left out: Pod ${key} uses the host's network`);
      else if (!this.running.has(key))
        await this.start(key, pod).catch((error) => notes.push(`Left out: ${errorMessage(error)}`));
    }
    const pods = [...this.running.values()].map(({ pod, host }) => ({
      pod,
      nodeName: host.nodeName,
      addresses: host.addresses,
    }));
    const objects: object[] = this.declared.others();
    for (const [key, { raw, parsed }] of this.declared.services) {
      const serial = this.serials.get(key) ?? this.serials.size;
      this.serials.set(key, serial);
      const service = realise(raw, parsed, serial, pods);
      objects.push(...service.objects);
      notes.push(`Service ${key} is at ${service.address}`);
    }
    if (JSON.stringify(objects) !== this.written) this.lab.manifests.write("user", ...objects);
    this.written = JSON.stringify(objects);
    replaceFile(INDEX_PATH, JSON.stringify({ hosts: this.hosts(), notes } satisfies LabIndex));
  }

  private async start(key: string, wanted: WantedPod): Promise<void> {
    const named = this.lab.nodes.find(({ name }) => name === wanted.pod.nodeName);
    const node = named ?? this.lab.node(1 + (this.scheduled++ % NODE_COUNT));
    const host = await node.addPod(wanted.pod.name, wanted.options);
    this.running.set(key, { ...wanted, node, host });
    answerHttp(host);
  }

  private hosts(): LabIndex["hosts"] {
    const { lab } = this;
    const env = { HOLDFAST_MANIFESTS: lab.manifests.directory };
    return [
      ...lab.nodes.map(({ name, netns, addresses, directories }) => ({
        name,
        netns,
        description: `node  ${addresses.join(" ")}`,
        env: { ...env, HOLDFAST_RUN_DIR: directories.run },
      })),
      ...[...this.running].map(([key, { host }]) => ({
        name: key.replace(/^default\//, ""),
        netns: host.netns,
        description: `pod   ${host.addresses.join(" ")} on ${host.nodeName}`,
        env,
      })),
      {
        name: "outside",
        netns: lab.outside.netns,
        description: `host  ${lab.outsideAddress(4)} ${lab.outsideAddress(6)}`,
        env,
      },
    ];
  }
}
