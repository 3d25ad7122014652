/** A pod on each node behind one Service, and ways to see that they reach each other. */
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { expect, onTestFinished } from "vitest";
import { waitFor } from "../../../src/host/wait.ts";
import { PATIENCE } from "../../cluster/harness/cluster.ts";
import {
  clusterAddress,
  inPod,
  type RunningPod,
  service,
  urlOf,
  WEB_PORT,
  waitForPods,
  web,
  webPodSpec,
} from "../../cluster/harness/workloads.ts";
import type { Site } from "./site.ts";

const ECHO_PORT = 9000;

export interface Pair {
  /** On the peer. */
  readonly far: RunningPod;
  /** On the virtual node. */
  readonly near: RunningPod;
}

/** The Service `near` leads only to the virtual node's pod, and `far` only to the peer's. */
export async function startPods(site: Site): Promise<Pair> {
  const serve = `hostname >/tmp/index.html; trap exit TERM; httpd -p ${WEB_PORT} -h /tmp; nc -ll -p ${ECHO_PORT} -e /bin/cat & wait`;
  const ports = [
    { name: "http", port: 80, targetPort: WEB_PORT },
    { name: "echo", port: ECHO_PORT },
  ];
  const objects = Object.entries({ near: site.node, far: site.peer }).flatMap(([name, node]) => {
    const nodeSelector = { "kubernetes.io/hostname": node.name };
    return [web(name, 1, webPodSpec({ nodeSelector }, { command: ["sh", "-c", serve] })), service(name, { ports })];
  });
  await site.cluster.apply(objects);
  return expectTraffic(site);
}

async function currentPods({ cluster }: Site): Promise<Pair> {
  const [[near], [far]] = await Promise.all([waitForPods(cluster, "app=near", 1), waitForPods(cluster, "app=far", 1)]);
  return { near, far };
}

export const execIn = ({ cluster }: Site, pod: RunningPod, script: string): Promise<string> =>
  cluster.kubectl("exec", `--namespace=${pod.namespace}`, pod.name, "--", "sh", "-c", script);

/** The name of the pod that answers each URL, or "" for no answer. */
export async function answers(site: Site, from: RunningPod, ...urls: string[]): Promise<string[]> {
  const script = urls.map((url) => `echo "$(timeout 5 wget -qO- ${url} 2>/dev/null)"`).join("; ");
  return (await execIn(site, from, script)).split("\n").slice(0, -1);
}

export const serviceUrl = async ({ cluster }: Site, name: string): Promise<string> =>
  urlOf(await clusterAddress(cluster, name), 80);

/** Waits until each pod reaches the other, by its address and through its Service. */
export function expectTraffic(site: Site): Promise<Pair> {
  const allAnswer = async (): Promise<Pair> => {
    const pair = await currentPods(site);
    const paths = [];
    for (const [from, to] of [
      ["near", "far"],
      ["far", "near"],
    ] as const) {
      const urls = [urlOf(pair[to].address), await serviceUrl(site, to)];
      const names = await answers(site, pair[from], ...urls);
      paths.push(...urls.filter((_, index) => names[index] !== pair[to].name).map((url) => `${from} -> ${url}`));
    }
    if (paths.length > 0) throw new Error(`No answer on ${paths.join(", ")}`);
    return pair;
  };
  return waitFor("the pods to reach each other", allAnswer, { ...PATIENCE, intervalMs: 2000 });
}

/** Opens one TCP connection from the far pod through the Service `near`. The result checks that it still echoes. */
export async function holdConnection(site: Site, { far }: Pair): Promise<() => Promise<void>> {
  const client = ["/bin/nc", await clusterAddress(site.cluster, "near"), String(ECHO_PORT)];
  const [program = "", ...args] = site.peer.enter(await inPod(site.cluster, far, client));
  const child = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
  onTestFinished(() => void child.stdin.end());
  const echoed: string[] = [];
  createInterface({ input: child.stdout }).on("line", (line) => echoed.push(line));
  child.stdin.on("error", () => {});
  let sent = 0;
  const expectOpen = async (): Promise<void> => {
    child.stdin.write(`${++sent}\n`);
    await expect.poll(() => echoed.at(-1), { timeout: 30_000, interval: 100 }).toBe(String(sent));
  };
  await expectOpen();
  return expectOpen;
}
