import { existsSync, readFileSync } from "node:fs";
import type { Agent } from "node:http";
import { errorMessage, UsageError } from "../../model/errors.ts";

export interface Credentials {
  readonly authorization?: string | undefined;
  readonly certificate?: string | undefined;
  readonly key?: string | undefined;
  readonly authority?: string | undefined;
  /** Milliseconds since 1970 after which to ask again. Absent: in a minute. */
  readonly expires?: number | undefined;
}

/** Where an API server is, and how to prove who we are. */
export interface Connection {
  readonly server: URL;
  readonly serverName?: string | undefined;
  readonly insecure?: boolean | undefined;
  readonly proxyAgent?: Agent | undefined;
  /** Sent with every request. */
  readonly headers?: Readonly<Record<string, string[]>>;
  /** For names that give none: the context's, or the pod's own. */
  readonly namespace?: string | undefined;
  /** Reads them afresh: tokens and certificates are replaced while we run. */
  credentials(): Promise<Credentials>;
}

const SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";

export function inClusterConnection(environment = process.env, directory = SERVICE_ACCOUNT): Connection {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = "443" } = environment;
  if (!host) throw new UsageError("This is not a pod (KUBERNETES_SERVICE_HOST is unset). Give --kubeconfig FILE.");
  const address = `https://${host.includes(":") && !host.startsWith("[") ? `[${host}]` : host}:${port}`;
  if (!URL.canParse(address)) throw new UsageError(`KUBERNETES_SERVICE_HOST and _PORT make no address: ${address}`);
  const read = (): Credentials => ({
    authorization: `Bearer ${readFileSync(`${directory}/token`, "utf8").trim()}`,
    authority: readFileSync(`${directory}/ca.crt`, "utf8"),
  });
  try {
    read();
  } catch (error) {
    throw new UsageError(`Cannot read the pod's service account: ${errorMessage(error)}`);
  }
  const namespaceFile = `${directory}/namespace`;
  const namespace = existsSync(namespaceFile) ? readFileSync(namespaceFile, "utf8").trim() : undefined;
  return { server: new URL(address), namespace, credentials: async () => read() };
}
