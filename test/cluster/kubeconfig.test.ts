/** Kubeconfigs that kubectl wrote, given to kubectl and to the tarball. The API server's audit log says who each was. */
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { waitFor } from "../../src/host/wait.ts";
import { httpProxy, socksProxy } from "./client/proxies.ts";
import { ApiServer } from "./harness/api-server.ts";
import { kubernetesProgram } from "./harness/control-plane.ts";
import { HOLDFAST } from "./harness/holdfast.ts";
import { Pki } from "./harness/pki.ts";
import { attempt, run } from "./harness/run.ts";

const KUBECTL = kubernetesProgram("kubectl");
const ROBOT = "system:serviceaccount:default:robot";
/** It is in the server's certificate, and only the proxies know the way to it. */
const BEHIND_PROXY = "--server=https://kubernetes.default.svc:6443";
const EXEC_V1 = "client.authentication.k8s.io/v1";

const scratch = mkdtempSync("/run/kubeconfigs-");
let api: ApiServer;
let token: string;
let home: string;
let requests = 0;

beforeAll(async () => {
  const rules = [{ level: "Metadata", resources: [{ resources: ["nodes"] }] }];
  const policy = { apiVersion: "audit.k8s.io/v1", kind: "Policy", omitStages: ["RequestReceived"], rules };
  writeFileSync(`${scratch}/audit.json`, JSON.stringify(policy));
  // So every case below has a cluster CA that is an intermediate, and no copy of its root.
  const root = await Pki.create(`${scratch}/root`, "");
  api = await ApiServer.start({
    root,
    flags: [`--audit-policy-file=${scratch}/audit.json`, `--audit-log-path=${scratch}/audit.log`],
  });
  for (const name of ["alice", "bob"]) await api.pki.certify(name, `/O=system:masters/CN=${name}`);
  await api.kubectl("create", "serviceaccount", "robot");
  token = (await api.kubectl("create", "token", "robot")).trim();
});
afterAll(async () => {
  await api?.stop();
  rmSync(scratch, { recursive: true });
});
beforeEach(() => {
  home = mkdtempSync(`${scratch}/home-`);
});

const at = (name) => join(home, name);
const config = (file, ...args) => run([KUBECTL, `--kubeconfig=${at(file)}`, "config", ...args], { env: {} });
const certificate = (name) => [
  `--client-certificate=${api.pki.path(`${name}.crt`)}`,
  `--client-key=${api.pki.path(`${name}.key`)}`,
  "--embed-certs",
];
const trusted = () => [`--certificate-authority=${api.pki.path("ca.crt")}`, "--embed-certs"];

function write(name, content) {
  mkdirSync(dirname(at(name)), { recursive: true });
  writeFileSync(at(name), content, { mode: 0o700 });
}

/** A whole kubeconfig, from the flags of kubectl's set-credentials and set-cluster. */
async function create(file, user = certificate("alice"), cluster = trusted()) {
  await config(file, "set-cluster", "k", `--server=${api.pki.server}`, ...cluster);
  await config(file, "set-credentials", "u", ...user);
  await config(file, "set-context", "c", "--cluster=k", "--user=u");
  await config(file, "use-context", "c");
}

/** Has both programs ask for a node that is not there, and gives what the server took them both for. */
async function identity(flags = [], variables = {}) {
  const env = { HOME: home, ...variables };
  const seenBy = async (command) => {
    const node = `node-${++requests}`;
    const { stderr } = await attempt(command(node), { env });
    expect(stderr).toMatch(new RegExp(`no node named ${node}|"${node}" (not found|is forbidden)`));
    const event = await waitFor("the audit event", () => {
      const lines = readFileSync(`${scratch}/audit.log`, "utf8").split("\n").slice(0, -1);
      return lines.map((line) => JSON.parse(line)).find(({ objectRef }) => objectRef.name === node);
    });
    return { ...event.user, as: event.impersonatedUser };
  };
  const theirs = await seenBy((node) => [KUBECTL, "get", "--raw", `/api/v1/nodes/${node}`, ...flags]);
  expect(await seenBy((node) => [...HOLDFAST, "pause", node, ...flags])).toEqual(theirs);
  return theirs;
}

const userOf = async (file) => (await identity([`--kubeconfig=${at(file)}`])).username;
const powerShell = (text) => Buffer.from(`\uFEFF${text.replaceAll("\n", "\r\n")}`, "utf16le");

test("YAML in ~/.kube/config", async () => {
  await create(".kube/config");
  expect((await identity()).username).toBe("alice");
});

test.for([
  ["JSON", "json", (text) => text],
  ["UTF-16 from PowerShell", "yaml", powerShell],
  ["JSON in UTF-16", "json", powerShell],
  ["big-endian UTF-16", "yaml", (text) => powerShell(text).swap16()],
  ["UTF-8 with a byte order mark and CRLF", "yaml", (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`],
  ["a second document", "yaml", (text) => `---\n${text}---\ncurrent-context: other\n`],
  ["a repeated key", "yaml", (text) => `current-context: other\n${text}`],
])("%s", async ([, format, save]) => {
  await create("original");
  write("saved", save(await config("original", "view", "--raw", `--output=${format}`)));
  expect(await userOf("saved")).toBe("alice");
});

test("of several files in KUBECONFIG the first to define a thing wins, and missing or empty ones do not count", async () => {
  write("empty", "");
  write("comment", "# nothing yet\n");
  // These hold nulls and empty strings, as kubectl writes what is not set.
  write("blank", await config("none", "view"));
  await config("users", "set-credentials", "u", ...certificate("bob"));
  await config("users", "set-context", "unfinished");
  await create("whole");
  await config("later", "set-context", "c", "--cluster=elsewhere");
  await config("later", "set", "current-context", "unfinished");
  const list = (...files) => ({ KUBECONFIG: files.map((file) => file && at(file)).join(":") });
  const files = list("missing", "", "empty", "comment", "blank", "users", "whole", "later", "");
  expect((await identity([], files)).username).toBe("bob");
  expect((await identity([], list("whole", "users"))).username).toBe("alice");
  expect((await identity([`--kubeconfig=${at("whole")}`], files)).username).toBe("alice");
});

test("relative paths start at the file that holds them, in each of two folders", async () => {
  for (const [folder, file] of [
    ["a", "ca.crt"],
    ["b", "bob.crt"],
    ["b", "bob.key"],
  ]) {
    mkdirSync(at(`${folder}/pki`), { recursive: true });
    copyFileSync(api.pki.path(file), at(`${folder}/pki/${file}`));
  }
  await create("a/config", [], [`--certificate-authority=${at("a/pki/ca.crt")}`]);
  const keys = [`--client-certificate=${at("b/pki/bob.crt")}`, `--client-key=${at("b/pki/bob.key")}`];
  await config("b/config", "set-credentials", "u", ...keys);
  expect(readFileSync(at("b/config"), "utf8")).toContain("client-key: pki/bob.key");
  expect((await identity([], { KUBECONFIG: `${at("b/config")}:${at("a/config")}` })).username).toBe("bob");
});

test("--context picks another context, even one named like a number", async () => {
  await create(".kube/config");
  await config(".kube/config", "set-credentials", "robot", `--token=${token}`);
  await config(".kube/config", "set-context", "2024", "--cluster=k", "--user=robot");
  expect((await identity(["--context=2024"])).username).toBe(ROBOT);
});

test("a token file wins over a token, which serves while the file is missing", async () => {
  await create("config", ["--token=stale"]);
  await config("config", "set", "users.u.tokenFile", "token");
  write("token", `${token}\n`);
  expect(await userOf("config")).toBe(ROBOT);
  rmSync(at("token"));
  await config("config", "set-credentials", "u", `--token=${token}`);
  await config("config", "set", "users.u.tokenFile", "token");
  expect(await userOf("config")).toBe(ROBOT);
});

test("the oidc provider's stored token", async () => {
  const settings = ["idp-issuer-url=https://127.0.0.1:1", "client-id=k", `id-token=${token}`];
  await create("config", ["--auth-provider=oidc", ...settings.map((setting) => `--auth-provider-arg=${setting}`)]);
  expect(await userOf("config")).toBe(ROBOT);
});

test.for([
  ["a token", EXEC_V1, () => ({ token }), ROBOT],
  [
    "a certificate",
    `${EXEC_V1}beta1`,
    () => ({ clientCertificateData: api.pki.read("bob.crt"), clientKeyData: api.pki.read("bob.key") }),
    "bob",
  ],
])("an exec plugin that gives %s is asked as kubectl asks it, and is heard", async ([, apiVersion, status, user]) => {
  write("answer", JSON.stringify({ apiVersion, kind: "ExecCredential", status: status() }));
  write("bin/login", '#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >>"$LOG"\necho Open the browser >&2\n/bin/cat "$1"\n');
  await create("config", [
    ...[`--exec-command=${at("bin/login")}`, `--exec-api-version=${apiVersion}`, `--exec-arg=${at("answer")}`],
    ...[`--exec-env=LOG=${at("log")}`, "--exec-interactive-mode=IfAvailable", "--exec-provide-cluster-info"],
  ]);
  expect(await userOf("config")).toBe(user);
  const [theirs, ...ours] = readFileSync(at("log"), "utf8").trim().split(/\n+/);
  expect(ours.map((line) => JSON.parse(line))).toEqual([JSON.parse(theirs)]);
  const { stderr } = await attempt([...HOLDFAST, "pause", "w1"], { env: { KUBECONFIG: at("config") } });
  expect(stderr).toContain("Open the browser");
});

test("impersonation", async () => {
  await create("original");
  const content = JSON.parse(await config("original", "view", "--raw", "--output=json"));
  const extra = { "example.com/reason": ["on call", "drill"] };
  Object.assign(content.users[0].user, { as: "zoë", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": extra });
  write("edited", JSON.stringify(content));
  write(".kube/config", await config("edited", "view", "--raw"));
  expect((await identity()).as).toEqual({
    username: "zoë",
    uid: "7",
    groups: ["a", "b", "system:authenticated"],
    extra,
  });
});

test.for([
  [
    "tls-server-name",
    () => [...trusted(), "--server=https://127.0.0.2:6443", "--tls-server-name=kubernetes.default.svc"],
  ],
  ["insecure-skip-tls-verify", () => ["--insecure-skip-tls-verify"]],
  ["proxy-url with http", async () => [...trusted(), BEHIND_PROXY, `--proxy-url=${await httpProxy()}`]],
  ["proxy-url with socks5", async () => [...trusted(), BEHIND_PROXY, `--proxy-url=${await socksProxy()}`]],
])("%s", async ([, cluster]) => {
  await create("config", certificate("alice"), await cluster());
  expect(await userOf("config")).toBe("alice");
});

test("HTTPS_PROXY", async () => {
  await create(".kube/config", certificate("alice"), [...trusted(), BEHIND_PROXY]);
  expect((await identity([], { HTTPS_PROXY: await httpProxy() })).username).toBe("alice");
});

const stranger = () => [`--certificate-authority=${scratch}/root/ca.crt`];
test.for([
  ["another CA", () => create(".kube/config", undefined, stranger()), /certificate of \S+ is not trusted: unable to/],
  [
    "another CA behind a proxy",
    async () => create(".kube/config", undefined, [...stranger(), BEHIND_PROXY, `--proxy-url=${await httpProxy()}`]),
    /is not trusted/,
  ],
  [
    "an address that the certificate lacks",
    () => create(".kube/config", undefined, [...trusted(), "--server=https://127.0.0.2:6443"]),
    /is not trusted: .*127\.0\.0\.2 is not in/,
  ],
  [
    "the output of `config view` without --raw",
    () => create("whole").then(async () => write(".kube/config", await config("whole", "view"))),
    /-data is not PEM in base64.*--raw/,
  ],
])("%s fails for kubectl too, and the message says why", async ([, prepare, message]) => {
  await prepare();
  const env = { HOME: home };
  expect((await attempt([KUBECTL, "get", "--raw", "/api"], { env })).status).toBe(1);
  expect((await attempt([...HOLDFAST, "pause", "w1"], { env })).stderr).toMatch(message);
});

test("trace looks in the namespace that kubectl looks in", async () => {
  await api.kubectl("create", "namespace", "shop");
  for (const namespace of ["default", "shop"]) await api.kubectl("run", "web", "--image=web", "-n", namespace);
  await create(".kube/config");
  await config(".kube/config", "set-context", "shop", "--cluster=k", "--user=u", "--namespace=shop");
  const env = { HOME: home };
  const cases = [
    [[], "default"],
    [["--context=shop"], "shop"],
    [["--context=shop", "-n", "default"], "default"],
  ];
  for (const [flags, namespace] of cases) {
    expect(await run([KUBECTL, "get", "pod", "web", "-o=jsonpath={.metadata.namespace}", ...flags], { env })).toBe(
      namespace,
    );
    const { stdout, stderr } = await attempt([...HOLDFAST, "trace", "web", "203.0.113.9:80", ...flags], { env });
    expect(stdout, stderr).toContain(`${namespace}/web`);
  }
});
