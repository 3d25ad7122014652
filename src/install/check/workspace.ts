import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { ApiClient } from "../../cluster/api-client.ts";
import { waitFor } from "../../host/wait.ts";
import { CHECK_ACCOUNT, CHECK_LABEL, CHECK_POLICY, CHECK_SERVICE, checkNamespace, type Role } from "./objects.ts";

export interface RawPod {
  readonly metadata: { readonly name: string };
  readonly spec: { readonly nodeName: string };
  readonly status: {
    readonly phase: string;
    readonly message?: string;
    readonly podIPs?: readonly { readonly ip: string }[];
    readonly containerStatuses?: readonly {
      readonly state: Partial<
        Record<"waiting" | "terminated", { readonly reason?: string; readonly message?: string }>
      >;
    }[];
  };
}

const CREATED_AT_ONCE = 20;
const POLL_MS = 500;

/** The namespace in which one `check` works. */
export class Workspace {
  readonly name = `holdfast-check-${randomBytes(3).toString("hex")}`;
  private readonly path = `/api/v1/namespaces/${this.name}`;
  private readonly client: ApiClient;
  private readonly signal: AbortSignal;

  constructor(client: ApiClient, signal: AbortSignal) {
    this.client = client;
    this.signal = signal;
  }

  /** Gives the Service's addresses. */
  async create(): Promise<readonly string[]> {
    await this.client.create("/api/v1/namespaces", checkNamespace(this.name));
    await this.client.create(`${this.path}/serviceaccounts`, CHECK_ACCOUNT);
    await this.client.create(`/apis/networking.k8s.io/v1/namespaces/${this.name}/networkpolicies`, CHECK_POLICY);
    const service = await this.client.create<{ spec: { clusterIPs: string[] } }>(
      `${this.path}/services`,
      CHECK_SERVICE,
    );
    return service.spec.clusterIPs;
  }

  /** Creates pods, waits until each is `settled` or the time is up, and gives them by node. */
  async run(
    role: Role,
    pods: readonly object[],
    settled: (pod: RawPod) => boolean,
    timeoutMs: number,
  ): Promise<Map<string, RawPod>> {
    for (let start = 0; start < pods.length; start += CREATED_AT_ONCE) {
      this.signal.throwIfAborted();
      await Promise.all(
        pods.slice(start, start + CREATED_AT_ONCE).map((pod) => this.client.create(`${this.path}/pods`, pod)),
      );
    }
    const deadline = performance.now() + timeoutMs;
    const query = { labelSelector: `${CHECK_LABEL}=${role}` };
    for (;;) {
      const { items } = await this.client.get<{ items: RawPod[] }>(`${this.path}/pods`, { query });
      if (items.every(settled) || performance.now() > deadline)
        return new Map(items.map((pod) => [pod.spec.nodeName, pod]));
      await sleep(POLL_MS, undefined, { signal: this.signal });
    }
  }

  /** A failure to set up the sandbox, which is where a pod network fails, shows only in events. */
  async whyNotRun(pod: RawPod | undefined): Promise<string> {
    if (!pod) return "the pod was deleted";
    const query = { fieldSelector: `involvedObject.name=${pod.metadata.name},type=Warning` };
    const { items } = await this.client.get<{ items: { message?: string }[] }>(`${this.path}/events`, { query });
    const state = pod.status.containerStatuses?.[0]?.state;
    const { message, reason } = state?.terminated ?? state?.waiting ?? {};
    return (
      message ??
      pod.status.message ??
      items.at(-1)?.message ??
      reason ??
      `it is still ${pod.status.phase}`
    ).trim();
  }

  async remove(timeoutMs: number): Promise<void> {
    if (!(await this.client.find(this.path))) return;
    await this.client.delete(this.path);
    // At once: a pod on a node that has been cut off would otherwise hold the namespace for ever.
    await this.client.delete(`${this.path}/pods`, { query: { gracePeriodSeconds: 0 } });
    const gone = async (): Promise<boolean> => (await this.client.find(this.path)) === undefined;
    await waitFor(`the namespace ${this.name} to go`, gone, { timeoutMs, intervalMs: POLL_MS });
  }
}
