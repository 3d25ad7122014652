import { existsSync } from "node:fs";
import { errorMessage } from "../../model/errors.ts";
import type { HostRoot } from "../host-root.ts";
import type { Machine } from "../machine.ts";
import { configuredSandboxImage } from "./containerd-config.ts";
import { Cri } from "./cri.ts";

const USUAL_RUNTIMES = [
  { unit: "containerd", socket: "/run/containerd/containerd.sock" },
  { unit: "crio", socket: "/run/crio/crio.sock" },
] as const;

/** The runtime at the given socket, or else at a usual one that exists. */
export function findRuntime(host: HostRoot, socket: string | undefined): Cri | undefined {
  const found = socket ?? USUAL_RUNTIMES.find((runtime) => existsSync(host.path(runtime.socket)))?.socket;
  return found === undefined ? undefined : new Cri(host, found);
}

/** Says why the runtime does not answer, or gives `undefined` if it does. */
export async function runtimeFault(
  host: HostRoot,
  socket: string | undefined,
  machine: Machine,
): Promise<string | undefined> {
  const cri = findRuntime(host, socket);
  if (cri) return cri.runtimeName().then(() => undefined, errorMessage);
  // A runtime that stops cleanly takes its socket with it.
  for (const { unit } of USUAL_RUNTIMES) if ((await machine.unitState(unit)) === "active") return undefined;
  return "neither containerd nor crio is running (for another runtime, give --runtime-endpoint)";
}

export async function findSandboxImage(cri: Cri, runtimeName: string): Promise<string> {
  const { sandboxImage, containerdRootDir } = await cri.config();
  const image = sandboxImage || (containerdRootDir && (await configuredSandboxImage(cri.host, containerdRootDir)));
  if (image) return image;
  throw new Error(`${runtimeName} does not say which sandbox image it uses. Name it with --sandbox-image`);
}

/** The name that containerd files an image under: with a registry, and with a digest or else a tag. */
export function fullImageName(image: string): string {
  const [reference = "", digest] = image.split("@");
  const [, repository = "", tag = "latest"] = /^(.*?)(?::([^:/]+))?$/.exec(reference) ?? [];
  const hasRegistry = /^(localhost|[^/]*[.:][^/]*)\//.test(repository);
  const name = (hasRegistry ? repository : `docker.io/${repository}`).replace(/^docker\.io\/(?=[^/]+$)/, "$&library/");
  return digest ? `${name}@${digest}` : `${name}:${tag}`;
}
