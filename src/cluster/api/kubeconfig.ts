/** The official client's KubeConfig class costs over 20 MiB of the agent's memory, so this reads the format itself. */
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { errorMessage, UsageError } from "../../model/errors.ts";
import { Field } from "../resources/field.ts";
import type { Connection, Credentials } from "./connection.ts";

interface Located {
  readonly field: Field;
  /** Relative paths are relative to the file that holds them. */
  readonly directory: string;
}

/** The files that kubectl would read, as a list like KUBECONFIG's; `undefined` if there are none. */
export function defaultKubeconfig(): string | undefined {
  const candidates = (process.env.KUBECONFIG || join(homedir(), ".kube", "config")).split(delimiter);
  return candidates.filter((path) => path && existsSync(path)).join(delimiter) || undefined;
}

/** `paths` is one file, or a list like KUBECONFIG's in which the first file to define a name wins. */
export async function kubeconfigConnection(paths: string, contextName?: string): Promise<Connection> {
  try {
    const { cluster, user, context } = await select(paths, contextName);
    const server = cluster.field.get("server");
    const address = server.text().includes("://") ? server.text() : `https://${server.text()}`;
    if (!/^https?:/.test(address) || !URL.canParse(address)) server.expected("an http or https URL");
    for (const field of [cluster.field.get("proxy-url"), user.field.get("auth-provider"), user.field.get("as")])
      field.optional(() => field.fail("is not supported"));
    storedCredentials(cluster, user);
    return {
      server: new URL(address),
      serverName: text(cluster.field.get("tls-server-name")),
      insecure: cluster.field.get("insecure-skip-tls-verify").boolean(false),
      credentials: async () => {
        // A token inside the file may have been replaced. The context stays, whatever `use-context` did meanwhile.
        const now = await select(paths, context).catch(() => ({ cluster, user }));
        const stored = storedCredentials(now.cluster, now.user);
        const exec = now.user.field.get("exec");
        if (!exec.present || stored.authorization || stored.certificate) return stored;
        const { runCredentialPlugin } = await import("./credential-plugin.ts");
        const { authority } = stored;
        return { authority, ...(await runCredentialPlugin(exec, now.user.directory, address, authority)) };
      },
    };
  } catch (error) {
    throw new UsageError(`Cannot use the kubeconfig ${paths}: ${errorMessage(error)}`);
  }
}

const text = (field: Field): string | undefined => field.optional((present) => present.text());

async function select(paths: string, wanted?: string): Promise<{ cluster: Located; user: Located; context: string }> {
  const files = await Promise.all((existsSync(paths) ? [paths] : paths.split(delimiter)).map(load));
  const find = (section: "context" | "cluster" | "user", name: string): Located => {
    for (const { field, directory } of files) {
      const [match] = field.get(`${section}s`).list((entry) => (entry.get("name").value === name ? entry : undefined));
      if (match) return { field: match.get(section), directory };
    }
    throw new Error(`it has no ${section} named "${name}"`);
  };
  const context = wanted ?? files.map(({ field }) => text(field.get("current-context"))).find(Boolean);
  if (!context) throw new Error("it has no current-context");
  const { field } = find("context", context);
  const userName = text(field.get("user"));
  const user = userName ? find("user", userName) : { field: new Field({}), directory: "." };
  return { cluster: find("cluster", field.get("cluster").text()), user, context };
}

async function load(path: string): Promise<Located> {
  const content = readFileSync(path, "utf8").replace(/^\uFEFF/, "");
  // Without pretty errors, which would quote a line that may hold a secret.
  const parse = content.trimStart().startsWith("{")
    ? parseJson
    : async (yaml: string) => (await import("yaml")).default.parse(yaml, { merge: true, prettyErrors: false });
  return { field: new Field(await parse(content)), directory: dirname(resolve(path)) };
}

function parseJson(content: string): unknown {
  try {
    return JSON.parse(content);
  } catch {
    throw new Error("it is not valid JSON");
  }
}

function storedCredentials(cluster: Located, user: Located): Credentials {
  const token = fileContent(user, "tokenFile")?.trim() ?? text(user.field.get("token"));
  return {
    authorization: token ? `Bearer ${token}` : undefined,
    certificate: inlineOrFile(user, "client-certificate"),
    key: inlineOrFile(user, "client-key"),
    authority: inlineOrFile(cluster, "certificate-authority"),
  };
}

function inlineOrFile(section: Located, key: string): string | undefined {
  const inline = text(section.field.get(`${key}-data`));
  return inline ? Buffer.from(inline, "base64").toString() : fileContent(section, key);
}

function fileContent({ field, directory }: Located, key: string): string | undefined {
  const path = text(field.get(key));
  return path && readFileSync(resolve(directory, path), "utf8");
}
