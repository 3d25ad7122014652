import { ENDPOINT_SLICES, NAMESPACES, NETWORK_POLICIES, PODS, SERVICES } from "../../cluster/resources/index.ts";
import type { Resource, Source } from "../../cluster/source.ts";
import { objectKey, type Pod, type Service } from "../../model/objects.ts";
import type { PodOptions } from "../pod.ts";

export type Raw = Readonly<Record<string, Record<string, unknown> | undefined>>;

export interface WantedPod {
  readonly pod: Pod;
  readonly options: PodOptions;
}

/** The same checks as the agent's, but the object is kept as the user wrote it. */
function keepingRaw<T>(resource: Resource<T>): Resource<{ raw: Raw; parsed: T }> {
  return { ...resource, parse: (raw, strict) => ({ raw: raw as Raw, parsed: resource.parse(raw, strict) }) };
}

function wantPod(raw: Raw): WantedPod {
  const pod = PODS.parse(raw, false);
  const containers = (raw.spec?.containers ?? []) as { ports?: object[] }[];
  const annotations = raw.metadata?.annotations as Record<string, string> | undefined;
  const ports = containers.flatMap((container) => container.ports ?? []);
  return { pod, options: { namespace: pod.namespace, labels: pod.labels, annotations, ports, serve: [] } };
}

const MAX_REPLICAS = 10;

function workload(kind: string, defaultReplicas: number): Resource<WantedPod[]> {
  return {
    kind,
    apiVersion: "apps/v1",
    plural: `${kind.toLowerCase()}s`,
    namespaced: true,
    parse(raw) {
      const { metadata, spec } = raw as Raw;
      const template = spec?.template as Raw | undefined;
      if (!template) throw new Error("spec.template is missing");
      return Array.from({ length: Math.min(Number(spec?.replicas ?? defaultReplicas), MAX_REPLICAS) }, (_, index) =>
        wantPod({
          ...template,
          metadata: { ...template.metadata, namespace: metadata?.namespace, name: `${metadata?.name}-${index}` },
        }),
      );
    },
  };
}

/** What a user's folder asks the lab to run. */
export class Declared {
  readonly pods: () => Map<string, WantedPod>;
  readonly services: ReadonlyMap<string, { raw: Raw; parsed: Service }>;
  /** Objects that go to the agents as they are. */
  readonly others: () => Raw[];

  constructor(source: Source, nodeCount: number, changed: () => void) {
    const single = source.watch({ ...PODS, parse: (raw) => [wantPod(raw as Raw)] }, changed);
    const kinds = [workload("Deployment", 1), workload("StatefulSet", 1), workload("DaemonSet", nodeCount)];
    const groups = [single, ...kinds.map((kind) => source.watch(kind, changed))];
    this.pods = () =>
      new Map(groups.flatMap((group) => [...group.values()].flat()).map((wanted) => [objectKey(wanted.pod), wanted]));
    this.services = source.watch(keepingRaw(SERVICES), changed);
    const others = [NAMESPACES, NETWORK_POLICIES, ENDPOINT_SLICES].map((kind) =>
      source.watch(keepingRaw<unknown>(kind), changed),
    );
    this.others = () => others.flatMap((objects) => [...objects.values()].map(({ raw }) => raw));
  }
}
