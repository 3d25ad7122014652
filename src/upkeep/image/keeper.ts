import type { Problem } from "../../model/causes/index.ts";
import { errorMessage } from "../../model/errors.ts";
import type { Store } from "../state.ts";
import { Containerd } from "./containerd.ts";
import { storedImageId } from "./containers-storage.ts";
import type { Cri } from "./cri.ts";
import { GrpcError } from "./grpc.ts";
import { findSandboxImage, fullImageName } from "./runtime.ts";
import { showsCorruption } from "./sandbox-errors.ts";
import { describeDamage, verifyImage } from "./verify.ts";

export interface ImageOptions {
  /** `cri` keeps to the CRI even on containerd. */
  readonly imageCheck: "auto" | "cri" | "off";
  readonly sandboxImage?: string | undefined;
  readonly sandboxImageArchive?: string | undefined;
}

export interface KeeperParts {
  readonly options: ImageOptions;
  readonly store: Store;
  paused(): boolean;
  announce(problem: Problem): void;
}

interface Finding {
  readonly damage: string;
  /** Absent when the bad content is gone already. */
  readonly remove?: (() => Promise<void>) | undefined;
}

/** One way to tell a damaged image from a sound one. */
interface Inspector {
  inspect(): Promise<Finding | undefined>;
  isPresent(): Promise<boolean>;
}

/** Keeps the sandbox image usable, without needing a sandbox or the API server. */
export class ImageKeeper {
  private readonly parts: KeeperParts;
  private found: Problem[] = [];

  constructor(parts: KeeperParts) {
    this.parts = parts;
  }

  problems(): Problem[] {
    return this.found;
  }

  /** Rejects if the runtime cannot be asked, which says nothing about the image. */
  async check(cri: Cri): Promise<void> {
    const { options, store } = this.parts;
    const runtimeName = await cri.runtimeName();
    const image = options.sandboxImage ?? (await findSandboxImage(cri, runtimeName));
    const containerd = runtimeName === "containerd" ? new Containerd(cri.host, cri.socket) : undefined;
    const inspector = containerd && options.imageCheck === "auto" ? byDigests(containerd, image) : byTrial(cri, image);
    const archive = options.sandboxImageArchive;
    const fromArchive = containerd && archive ? () => containerd.importArchive(archive) : undefined;

    const finding = await inspector.inspect();
    const damage = store.state.imageDamage ?? finding?.damage;
    if (damage === undefined) {
      this.found = [];
      // The runtime pulls an absent image by itself, but it does not know of the archive.
      if (fromArchive && !this.parts.paused() && !(await inspector.isPresent())) await fromArchive();
      return;
    }

    const summary = `Sandbox image ${image} is damaged: ${damage}`;
    // Somebody may have mended it by hand, or the loss may have been a layer that is unpacked already.
    const usable = !finding && (await inspector.isPresent()) && !(await byTrial(cri, image).inspect());
    // The archive goes first: it is there for nodes whose registry is slow to fail.
    const sources = [...(fromArchive ? [fromArchive] : []), () => cri.pullImage(image)];
    const failure = usable ? undefined : await this.repair(finding, damage, inspector, sources);
    this.found = failure === undefined ? [] : [{ cause: "image-corrupt", detail: `${summary}. ${failure}` }];
    if (failure !== undefined) return;
    await containerd?.release();
    store.update({ imageDamage: undefined });
    this.parts.announce({ cause: "image-corrupt", detail: `${summary}. It has been repaired` });
  }

  /** Says why the image is still damaged, or gives `undefined` once it is sound. */
  private async repair(
    finding: Finding | undefined,
    damage: string,
    inspector: Inspector,
    sources: readonly (() => Promise<void>)[],
  ): Promise<string | undefined> {
    const { store } = this.parts;
    if (this.parts.paused()) return "Repair is paused";
    const errors: string[] = [];
    if (finding?.remove) {
      const refusal = store.budgetRefusal("imageRepairs", 1, true);
      if (refusal) return `It keeps going bad, so it is left alone: ${refusal}`;
      store.spend("imageRepairs", true, { imageDamage: damage });
      // CRI-O keeps an image that running sandboxes use. A pull still writes its manifest and config again.
      await finding.remove().catch((error: unknown) => errors.push(`removing it: ${errorMessage(error)}`));
    }
    for (const fetch of sources) {
      try {
        await fetch();
        const remaining = await inspector.inspect();
        if (!remaining && (await inspector.isPresent())) return undefined;
        errors.push(remaining ? `after fetching it, ${remaining.damage}` : "the archive does not hold it");
      } catch (error) {
        errors.push(errorMessage(error));
      }
    }
    return `There is no source to repair it from: ${errors.join("; ")}`;
  }
}

function byDigests(containerd: Containerd, image: string): Inspector {
  const name = fullImageName(image);
  return {
    isPresent: async () => (await containerd.imageDigest(name)) !== undefined,
    inspect: async () => {
      const digest = await containerd.imageDigest(name);
      const damage = digest === undefined ? [] : await verifyImage(containerd, digest);
      if (damage.length === 0) return undefined;
      const digests = damage.map((part) => part.digest);
      // containerd can have a record of a blob whose file is gone, and then fetches nothing.
      const recorded = await Promise.all(digests.map((blob) => containerd.hasRecord(blob)));
      const remove = recorded.includes(true) ? (): Promise<void> => containerd.remove(digests) : undefined;
      return { damage: describeDamage(damage), remove };
    },
  };
}

/** The CRI shows no content, so the evidence is the runtime's own error for a sandbox that holds nothing else. */
function byTrial(cri: Cri, image: string): Inspector {
  const findId = (): Promise<string | undefined> =>
    cri.imageId(image).catch(async (error: unknown) => {
      const id = error instanceof GrpcError ? await storedImageId(cri, image) : undefined;
      if (id === undefined) throw error;
      return id;
    });
  return {
    isPresent: async () => (await findId()) !== undefined,
    inspect: async () => {
      const id = await findId();
      const error = await cri.trySandbox();
      if (error === undefined || !showsCorruption(error)) return undefined;
      const damage = `${id ? `image ${id} starts no sandbox` : "no sandbox starts"} (${error})`;
      // Given the name of an image that it cannot read, CRI-O reports success and removes nothing.
      return { damage, remove: () => cri.removeImage(id ?? image) };
    },
  };
}
