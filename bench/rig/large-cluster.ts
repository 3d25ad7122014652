import type { ApiClient } from "../../src/cluster/api-client.ts";
import { inParallel, Population } from "./population.ts";

/** A team is a namespace of ten apps. Each app has 30 pods, five Services, and a policy that admits the next app. */
const APPS = 10;
const REPLICAS = 30;
const SERVICES_PER_APP = 5;
const PODS_PER_TEAM = APPS * REPLICAS;
const PODS_PER_NODE = 30;
const NODES_PER_TEAM = PODS_PER_TEAM / PODS_PER_NODE;

export const teamName = (team: number): string => `team-${team}`;
export const podPath = (pod: number): string =>
  `/api/v1/namespaces/${teamName(Math.floor(pod / PODS_PER_TEAM))}/pods/pod-${pod}`;
export const appOf = (pod: number): string => `app-${pod % APPS}`;

const subnetPrefix = (node: number): string => `10.${128 + (node >> 8)}.${node & 255}`;
const nodeAddress = (node: number): string => `172.16.${node >> 7}.${1 + (node & 127)}`;
const nodeOf = (pod: number): number => Math.floor(pod / PODS_PER_NODE);
const podAddress = (pod: number): string => `${subnetPrefix(nodeOf(pod))}.${2 + (pod % PODS_PER_NODE)}`;

function endpointsOf(service: number): string[] {
  const app = Math.floor(service / SERVICES_PER_APP);
  const first = Math.floor(app / APPS) * PODS_PER_TEAM + (app % APPS);
  return [0, 1, 2, 3, 4].map((replica) => podAddress(first + APPS * (replica + 5 * (service % SERVICES_PER_APP))));
}

/** Objects for nodes and pods that do not exist, in a real API server. A hundred teams make 1,000 nodes and 30,000 pods. */
export class LargeCluster {
  private teams = 0;
  private readonly services: Population;

  constructor(private readonly client: ApiClient) {
    this.services = new Population(client, endpointsOf);
  }

  async growTo(teams: number): Promise<void> {
    const { client } = this;
    const each = (perTeam: number, make: (index: number) => Promise<unknown>): Promise<void> =>
      inParallel(this.teams * perTeam, teams * perTeam, make);
    await each(1, (team) => client.create("/api/v1/namespaces", { metadata: { name: teamName(team) } }));
    await each(NODES_PER_TEAM, (node) => client.create("/api/v1/nodes", nodeObject(node)));
    await each(APPS, (app) =>
      client.create(
        `/apis/networking.k8s.io/v1/namespaces/${teamName(Math.floor(app / APPS))}/networkpolicies`,
        policyObject(app),
      ),
    );
    await each(PODS_PER_TEAM, async (pod) => {
      const stored = await client.create<object>(podPath(pod).replace(/\/[^/]+$/, ""), podObject(pod));
      await client.replace(`${podPath(pod)}/status`, { ...stored, status: podStatus(pod) });
    });
    await this.services.growTo(teams * APPS * SERVICES_PER_APP);
    this.teams = teams;
  }
}

function nodeObject(node: number): object {
  return {
    metadata: { name: `worker-${node}`, labels: { "topology.kubernetes.io/zone": `zone-${node % 3}` } },
    spec: { podCIDRs: [`${subnetPrefix(node)}.0/24`] },
    status: { addresses: [{ type: "InternalIP", address: nodeAddress(node) }] },
  };
}

function policyObject(app: number): object {
  const from = [{ podSelector: { matchLabels: { app: appOf(app + 1) } } }];
  const spec = { podSelector: { matchLabels: { app: appOf(app) } }, ingress: [{ from, ports: [{ port: 8080 }] }] };
  return { metadata: { name: appOf(app) }, spec };
}

function podObject(pod: number): object {
  const container = {
    name: "main",
    image: "app:1",
    ports: [{ name: "http", containerPort: 8080 }],
    resources: { requests: { cpu: "100m", memory: "128Mi" } },
  };
  return {
    metadata: {
      name: `pod-${pod}`,
      labels: { app: appOf(pod), tier: "backend", "pod-template-hash": `hash${pod % APPS}` },
    },
    spec: { nodeName: `worker-${nodeOf(pod)}`, containers: [container] },
  };
}

function podStatus(pod: number): object {
  const conditions = ["Initialized", "Ready", "ContainersReady", "PodScheduled"].map((type) => ({
    type,
    status: "True",
  }));
  const [podIP, hostIP] = [podAddress(pod), nodeAddress(nodeOf(pod))];
  return { phase: "Running", qosClass: "Burstable", conditions, hostIP, podIP, podIPs: [{ ip: podIP }] };
}
