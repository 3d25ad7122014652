/** containerd 2 no longer names its sandbox image over the CRI, so it is read from the daemon's config. */
import { join } from "node:path";
import { parse as parseToml } from "smol-toml";
import { z } from "zod";
import { readIfPresent } from "../../host/files.ts";
import type { HostRoot } from "../host-root.ts";

const configSchema = z.object({
  root: z.string().optional(),
  plugins: z
    .object({
      "io.containerd.grpc.v1.cri": z.object({ sandbox_image: z.string().optional() }).optional(),
      "io.containerd.cri.v1.images": z
        .object({ pinned_images: z.object({ sandbox: z.string().optional() }).optional() })
        .optional(),
    })
    .optional(),
  version: z.number().optional(),
});
type Config = z.infer<typeof configSchema>;

/** `root` is the running daemon's data directory. Gives `undefined` if its config cannot be found. */
export async function configuredSandboxImage(host: HostRoot, root: string): Promise<string | undefined> {
  // k3s and RKE2 keep their containerd off PATH. They write its config, with the image, next to its data.
  const embedded = readIfPresent(host.path(join(root, "../etc/containerd/config.toml")));
  if (embedded) return sandboxImageIn(configSchema.parse(parseToml(embedded.toString())));
  // `migrate` only prints. Before 2.0.6, `dump` shows the default image where a version 2 config names another.
  const config = configSchema.parse(parseToml(await host.run("containerd", ["config", "migrate"])));
  // A daemon with another data directory was started with another config.
  return join(config.root ?? "", "/") === join(root, "/") ? sandboxImageIn(config) : undefined;
}

function sandboxImageIn({ version = 1, plugins }: Config): string | undefined {
  const legacy = version < 3 ? plugins?.["io.containerd.grpc.v1.cri"]?.sandbox_image : undefined;
  return legacy ?? plugins?.["io.containerd.cri.v1.images"]?.pinned_images?.sandbox;
}
