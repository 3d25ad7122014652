import { hasStatus, resourcePath } from "../cluster/api-client.ts";
import { openUserClient } from "../cluster/open.ts";
import { NODES } from "../cluster/resources/nodes.ts";
import { writePause, writeResume } from "../host/pause-file.ts";
import type { AnnotationPatch } from "../model/config-progress.ts";
import { errorMessage, UsageError } from "../model/errors.ts";
import { PAUSE_ANNOTATION, RESUME_ANNOTATION } from "../model/pause.ts";

export interface PauseTarget {
  /** Empty for the node that this runs on. */
  readonly nodes: readonly string[];
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly runDir: string;
}

export function pause(target: PauseTarget, until: Date): Promise<void> {
  const time = until.toISOString();
  return tell(target, `paused until ${time}`, { [PAUSE_ANNOTATION]: time }, () => writePause(target.runDir, until));
}

export function resume(target: PauseTarget): Promise<void> {
  const now = new Date();
  const annotations = { [PAUSE_ANNOTATION]: null, [RESUME_ANNOTATION]: now.toISOString() };
  return tell(target, "resumed", annotations, () => writeResume(target.runDir, now));
}

async function tell(
  target: PauseTarget,
  outcome: string,
  annotations: AnnotationPatch,
  locally: () => void,
): Promise<void> {
  if (target.nodes.length === 0) {
    try {
      locally();
    } catch (error) {
      throw new UsageError(`${errorMessage(error)}. Run this as root on the node, or name the node to use the API.`);
    }
    console.log(`This node is ${outcome}.`);
    return;
  }
  const client = await openUserClient(target.kubeconfig, target.context);
  const unknown: string[] = [];
  try {
    for (const node of target.nodes) {
      await client.patch(resourcePath(NODES, node), { metadata: { annotations } }).then(
        () => console.log(`Node ${node} is ${outcome}.`),
        (error: unknown) => (hasStatus(error, 404) ? unknown.push(node) : Promise.reject(error)),
      );
    }
  } finally {
    client.close();
  }
  if (unknown.length > 0) throw new UsageError(`There is no node named ${unknown.join(" or ")}.`);
}
