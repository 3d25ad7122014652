import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { ensurePrivateDirectory } from "../host/files.ts";
import { SerialQueue } from "../host/serial-queue.ts";
import { attachmentId } from "./identity.ts";
import type { Pods } from "./pods.ts";

/** The DELs that the plugin accepted while no agent answered: an empty file each, named `CONTAINER:INTERFACE`. */
export class DeferredDeletes {
  private readonly queue = new SerialQueue();

  constructor(
    readonly directory: string,
    private readonly pods: Pods,
  ) {}

  /** Also runs before each ADD, so that an old DEL never removes a newer attachment of the same name. */
  carryOut(): Promise<void> {
    return this.queue.run(() => this.removeAll());
  }

  private async removeAll(): Promise<void> {
    ensurePrivateDirectory(this.directory);
    const removals = readdirSync(this.directory).map(async (name) => {
      const [containerId = "", interfaceName = ""] = name.split(":");
      await this.pods.remove(attachmentId(containerId, interfaceName));
      rmSync(join(this.directory, name), { force: true, recursive: true });
    });
    await Promise.all(removals);
  }
}
