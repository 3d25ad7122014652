import { execFileSync } from "node:child_process";
import { generateKeyPairSync, randomBytes } from "node:crypto";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { KUBERNETES_BIN } from "../../../scripts/kubernetes-programs.ts";
import { run } from "./run.ts";

/** A certificate authority in a folder: NAME.crt, NAME.key and the kubeconfig NAME.conf for each identity. */
export class Pki {
  readonly directory: string;
  readonly server: string;

  private constructor(directory: string, server: string) {
    this.directory = directory;
    this.server = server;
  }

  /** With a `parent`, its CA is an intermediate. */
  static async create(directory: string, server: string, parent?: Pki): Promise<Pki> {
    mkdirSync(directory, { recursive: true });
    const pki = new Pki(directory, server);
    // An empty configuration keeps the machine's default extensions out of the certificates.
    writeFileSync(pki.path("openssl.cnf"), "[req]\ndistinguished_name=name\n[name]\n");
    pki.#newKey("service-account");
    await pki.#sign("ca", parent ? `/CN=holdfast-test-${basename(directory)}` : "/CN=holdfast-test-ca", [
      ...(parent ? ["-CA", parent.path("ca.crt"), "-CAkey", parent.path("ca.key")] : []),
      ...["-addext", "basicConstraints=critical,CA:TRUE"],
    ]);
    return pki;
  }

  path(file: string): string {
    return join(this.directory, file);
  }

  read(file: string): string {
    return readFileSync(this.path(file), "utf8");
  }

  /** Writes NAME.crt and NAME.key. `names` are subject alternative names, such as "IP:10.0.0.1". */
  async certify(name: string, subject: string, names: readonly string[] = []): Promise<void> {
    await this.#sign(name, subject, [
      ...["-CA", this.path("ca.crt"), "-CAkey", this.path("ca.key")],
      ...["-addext", "extendedKeyUsage=clientAuth,serverAuth"],
      ...(names.length > 0 ? ["-addext", `subjectAltName=${names.join(",")}`] : []),
    ]);
  }

  /** As `certify`, and gives the path of a kubeconfig that holds the certificate. */
  async issue(name: string, subject: string, names: readonly string[] = []): Promise<string> {
    await this.certify(name, subject, names);
    return this.kubeconfig(name, {
      "client-certificate": this.path(`${name}.crt`),
      "client-key": this.path(`${name}.key`),
      "embed-certs": true,
    });
  }

  /** Has kubectl write NAME.conf. `user` holds flags of `kubectl config set-credentials`, such as `token`. */
  kubeconfig(name: string, user: object, server: string = this.server): string {
    const path = this.path(`${name}.conf`);
    const config = (...args: string[]): unknown =>
      execFileSync(join(KUBERNETES_BIN, "kubectl"), ["config", ...args], { env: { KUBECONFIG: path } });
    rmSync(path, { force: true });
    config(
      "set-cluster",
      "test",
      `--server=${server}`,
      `--certificate-authority=${this.path("ca.crt")}`,
      "--embed-certs",
    );
    config("set-credentials", name, ...Object.entries(user).map(([flag, value]) => `--${flag}=${value}`));
    config("set-context", "test", "--cluster=test", `--user=${name}`);
    config("use-context", "test");
    return path;
  }

  #newKey(name: string): void {
    const { privateKey } = generateKeyPairSync("ec", { namedCurve: "prime256v1" });
    writeFileSync(this.path(`${name}.key`), privateKey.export({ type: "sec1", format: "pem" }), { mode: 0o600 });
  }

  async #sign(name: string, subject: string, extra: readonly string[]): Promise<void> {
    this.#newKey(name);
    await run([
      ...["openssl", "req", "-x509", "-new", "-config", this.path("openssl.cnf"), "-days", "30", "-subj", subject],
      ...["-set_serial", `0x${randomBytes(8).toString("hex")}`],
      ...["-key", this.path(`${name}.key`), "-out", this.path(`${name}.crt`), ...extra],
    ]);
  }
}
