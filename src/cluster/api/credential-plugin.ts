import { spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { text as readText } from "node:stream/consumers";
import { isatty } from "node:tty";
import { errorCode, errorMessage } from "../../model/errors.ts";
import { Field } from "../resources/field.ts";
import type { Credentials } from "./connection.ts";
import { type Context, optionalText } from "./kubeconfig-files.ts";

/** For daemons. A person at a login prompt takes as long as they need. */
const TIMEOUT_MS = 120_000;
const RENEW_EARLY_MS = 10_000;
const CLUSTER_EXTENSION = "client.authentication.k8s.io/exec";

/** Runs a kubeconfig's `exec` plugin. If `interactive`, a person sees what it says and can answer it. */
export async function runCredentialPlugin(
  { cluster, user }: Context,
  authority: string | undefined,
  interactive: boolean,
): Promise<Credentials> {
  const exec = user.field.get("exec");
  const command = exec.get("command").text();
  const args = exec.get("args").list((item) => String(item.value));
  const variables = exec.get("env").list((item) => [item.get("name").text(), String(item.get("value").value ?? "")]);
  const mayPrompt = interactive && isatty(0) && exec.get("interactiveMode").value !== "Never";
  const request = {
    apiVersion: exec.get("apiVersion").text(),
    kind: "ExecCredential",
    spec: {
      interactive: mayPrompt,
      cluster: exec.get("provideClusterInfo").boolean(false) ? clusterInfo(cluster.field, authority) : undefined,
    },
  };
  try {
    const child = spawn(/[/\\]/.test(command) ? resolve(user.directory, command) : command, args, {
      env: { ...process.env, ...Object.fromEntries(variables), KUBERNETES_EXEC_INFO: JSON.stringify(request) },
      stdio: [mayPrompt ? "inherit" : "ignore", "pipe", interactive ? "inherit" : "pipe"],
      timeout: interactive ? undefined : TIMEOUT_MS,
    });
    const [[status, signal], output, complaint] = await Promise.all([
      once(child, "close"),
      ...[child.stdout, child.stderr].map((stream) => (stream ? readText(stream) : "")),
    ]);
    if (status !== 0) throw new Error(`it ended with ${signal ?? `status ${status}`}. ${complaint}`);
    return credentialsOf(output ?? "");
  } catch (error) {
    const hint = errorCode(error) === "ENOENT" ? exec.get("installHint").value : undefined;
    throw new Error(`the credential plugin ${command} failed: ${errorMessage(error).trim()}${hint ? `\n${hint}` : ""}`);
  }
}

function clusterInfo(cluster: Field, authority: string | undefined): object {
  const [config] = cluster
    .get("extensions")
    .list((entry) => (entry.get("name").value === CLUSTER_EXTENSION ? entry.get("extension").value : undefined));
  return {
    server: cluster.get("server").text(),
    "tls-server-name": optionalText(cluster.get("tls-server-name")),
    "insecure-skip-tls-verify": cluster.get("insecure-skip-tls-verify").boolean(false) || undefined,
    "certificate-authority-data": authority && Buffer.from(authority).toString("base64"),
    "proxy-url": optionalText(cluster.get("proxy-url")),
    config: config ?? null,
  };
}

function credentialsOf(output: string): Credentials {
  let status: Field;
  try {
    status = new Field(JSON.parse(output)).get("status");
  } catch {
    throw new Error("its output is not an ExecCredential");
  }
  const text = (key: string): string | undefined => optionalText(status.get(key));
  const [token, certificate, expiry] = [text("token"), text("clientCertificateData"), text("expirationTimestamp")];
  if (!token && !certificate) throw new Error("it gave neither a token nor a certificate");
  return {
    authorization: token && `Bearer ${token}`,
    certificate,
    key: text("clientKeyData"),
    expires: expiry ? Date.parse(expiry) - RENEW_EARLY_MS : Number.POSITIVE_INFINITY,
  };
}
