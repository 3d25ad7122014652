import { readFileSync } from "node:fs";
import type { Administrator } from "../harness/administrator.ts";

/** A kubeconfig with no more rights than `install` gives that service account. */
export async function kubeconfigFor(admin: Administrator, account: string): Promise<string> {
  const token = (await admin.kubectl("create", "token", "--namespace=kube-system", account)).trim();
  return readFileSync(admin.pki.kubeconfig(account, { token }), "utf8");
}
