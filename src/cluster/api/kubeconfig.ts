/** The official client's KubeConfig class costs over 20 MiB of the agent's memory, so this reads the format itself. */
import { existsSync, readFileSync } from "node:fs";
import { resolve } from "node:path";
import { errorMessage, UsageError } from "../../model/errors.ts";
import { decodeText } from "../decode-text.ts";
import type { Field } from "../resources/field.ts";
import type { Connection, Credentials } from "./connection.ts";
import { runCredentialPlugin } from "./credential-plugin.ts";
import { type Context, type Located, optionalText, readContext } from "./kubeconfig-files.ts";
import { environmentProxy, parseProxy } from "./proxy.ts";

export interface KubeconfigOptions {
  readonly context?: string | undefined;
  /** A person runs this command: as for kubectl, HTTPS_PROXY applies and a credential plugin may prompt. */
  readonly interactive?: boolean;
}

export async function kubeconfigConnection(paths: string, options: KubeconfigOptions = {}): Promise<Connection> {
  const { interactive = false } = options;
  try {
    const context = readContext(paths, options.context);
    const cluster = context.cluster.field;
    const server = serverOf(cluster.get("server"));
    const stated = optionalText(cluster.get("proxy-url"));
    const proxy = stated ? parseProxy("proxy-url", stated) : interactive ? environmentProxy(server) : undefined;
    // Files that are missing are bad input now, and not a failure of the first request.
    storedCredentials(context);
    // A login in a browser takes longer than any request may, so it comes before the first.
    let loggedIn = interactive ? await credentialsOf(context, interactive) : undefined;
    return {
      server,
      serverName: optionalText(cluster.get("tls-server-name")),
      insecure: cluster.get("insecure-skip-tls-verify").boolean(false),
      proxyAgent: proxy && (await import("./proxy-agent.ts")).proxyAgent(proxy),
      headers: impersonationHeaders(context.user.field),
      namespace: context.namespace,
      credentials: async () => {
        const credentials = loggedIn ?? (await credentialsOf(readAgain(paths, context), interactive));
        loggedIn = undefined;
        return credentials;
      },
    };
  } catch (error) {
    throw new UsageError(`Cannot use the kubeconfig ${paths}: ${errorMessage(error)}`);
  }
}

function serverOf(field: Field): URL {
  const address = field.text().includes("://") ? field.text() : `https://${field.text()}`;
  return /^https?:/i.test(address) && URL.canParse(address) ? new URL(address) : field.expected("an http or https URL");
}

/** A token inside the file may have been replaced. The context stays, whatever `use-context` did meanwhile. */
function readAgain(paths: string, context: Context): Context {
  try {
    return readContext(paths, context.name);
  } catch {
    return context;
  }
}

async function credentialsOf(context: Context, interactive: boolean): Promise<Credentials> {
  const stored = storedCredentials(context);
  if (!context.user.field.get("exec").present || stored.authorization || stored.certificate) return stored;
  const { authority } = stored;
  return { authority, ...(await runCredentialPlugin(context, authority, interactive)) };
}

function storedCredentials({ cluster, user }: Context): Credentials {
  return {
    authorization: authorizationOf(user),
    certificate: pem(user, "client-certificate"),
    key: pem(user, "client-key"),
    authority: pem(cluster, "certificate-authority"),
  };
}

function authorizationOf(user: Located): string | undefined {
  const text = (key: string): string | undefined => optionalText(user.field.get(key));
  const token = tokenOf(user)?.trim();
  if (token) return `Bearer ${token}`;
  return text("username") && `Basic ${Buffer.from(`${text("username")}:${text("password") ?? ""}`).toString("base64")}`;
}

function tokenOf(user: Located): string | undefined {
  const inline = optionalText(user.field.get("token")) ?? user.field.get("auth-provider").optional(providerToken);
  const file = pathOf(user, "tokenFile");
  // The file wins where there is one, since that is what gets renewed.
  return file && (!inline || existsSync(file)) ? decodeText(readFileSync(file)) : inline;
}

/** kubectl keeps the oidc provider's token fresh in the file. It has dropped the other providers. */
function providerToken(provider: Field): string {
  if (provider.get("name").value !== "oidc") provider.fail("is not supported, unless it is oidc. Use an exec plugin");
  const token = provider.get("config").get("id-token");
  return optionalText(token) ?? token.fail("is missing. Run any kubectl command to fetch it");
}

/** OpenSSL would take other content for no certificate at all, and the error would blame the server. */
function pem(section: Located, key: string): string | undefined {
  const inline = optionalText(section.field.get(`${key}-data`));
  const file = pathOf(section, key);
  const bytes = inline ? Buffer.from(inline, "base64") : file && readFileSync(file);
  if (!bytes) return undefined;
  const text = decodeText(bytes);
  if (text.includes("-----BEGIN ")) return text;
  return inline
    ? section.field.get(`${key}-data`).fail("is not PEM in base64. `kubectl config view` hides it, unless given --raw")
    : section.field.get(key).fail(`names ${file}, which is not PEM`);
}

function pathOf({ field, directory }: Located, key: string): string | undefined {
  return field.get(key).optional((path) => resolve(directory, path.text()));
}

function impersonationHeaders(user: Field): Record<string, string[]> {
  const texts = (field: Field): string[] => [...field.list((item) => item.text())];
  const one = (key: string): string[] => user.get(key).optional((field) => [field.text()]) ?? [];
  const extra = user.get("as-user-extra");
  const headers: [string, string[]][] = [
    ["impersonate-user", one("as")],
    ["impersonate-uid", one("as-uid")],
    ["impersonate-group", texts(user.get("as-groups"))],
  ];
  for (const key of Object.keys(extra.record() ?? {}))
    headers.push([`impersonate-extra-${encodeURIComponent(key)}`, texts(extra.get(key))]);
  // Node.js sends each character of a header as one byte, and the server reads the bytes as UTF-8.
  const asBytes = (text: string): string => Buffer.from(text).toString("latin1");
  return Object.fromEntries(
    headers.filter(([, values]) => values.length > 0).map(([name, values]) => [name, values.map(asBytes)]),
  );
}
