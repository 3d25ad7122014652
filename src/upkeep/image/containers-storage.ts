import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Cri } from "./cri.ts";
import { fullImageName } from "./runtime.ts";

/**
 * An image's id, from the index that CRI-O keeps beside its images. The CRI cannot give it for a damaged image, since
 * both ImageStatus and ListImages then fail. Gives `undefined` for a runtime with no such index.
 */
export async function storedImageId(cri: Cri, image: string): Promise<string | undefined> {
  const folder = await cri.imageFolder();
  if (!folder?.endsWith("-images")) return undefined;
  const index: { id: string; names?: string[] }[] = JSON.parse(
    readFileSync(cri.host.path(join(folder, "images.json")), "utf8"),
  );
  return index.find(({ names }) => names?.includes(fullImageName(image)))?.id;
}
