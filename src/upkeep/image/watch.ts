import type { Logger } from "../../host/log.ts";
import type { Problem } from "../../model/causes/index.ts";
import { errorMessage } from "../../model/errors.ts";
import { HostRoot } from "../host-root.ts";
import type { ImageKeeper } from "./keeper.ts";
import { findRuntime } from "./runtime.ts";

export interface ImageWatchOptions {
  readonly hostRoot: string;
  readonly runtimeEndpoint?: string | undefined;
  readonly probeInterval: number;
  readonly imageInterval: number;
}

const FAILED_CHECKS_REPORTED = 3;

/** Decides when the sandbox image is checked: at start, periodically, and sooner while sandboxes fail. */
export class ImageWatch {
  private readonly keeper: ImageKeeper;
  private readonly options: ImageWatchOptions;
  private readonly log: Logger;
  private checkedAt = Number.NEGATIVE_INFINITY;
  private sandboxFailed = false;
  private lastError: string | undefined;
  /** Checks in a row that failed though the runtime answered. The kubelet watch reports one that does not. */
  private failedChecks = 0;

  constructor(keeper: ImageKeeper, options: ImageWatchOptions, log: Logger) {
    this.keeper = keeper;
    this.options = options;
    this.log = log;
  }

  readonly noteSandboxFailure = (): void => {
    this.sandboxFailed = true;
  };

  problems(): Problem[] {
    const detail = `The sandbox image cannot be checked: ${this.lastError}`;
    const unchecked: Problem[] =
      this.failedChecks >= FAILED_CHECKS_REPORTED ? [{ cause: "image-unchecked", detail }] : [];
    return [...this.keeper.problems(), ...unchecked];
  }

  async tick(): Promise<void> {
    const { hostRoot, runtimeEndpoint, probeInterval, imageInterval } = this.options;
    const elapsed = performance.now() - this.checkedAt;
    const cri = findRuntime(new HostRoot(hostRoot), runtimeEndpoint);
    // However often sandboxes fail, a registry is not asked more often than this.
    if (!cri || elapsed < Math.min(3 * probeInterval, imageInterval)) return;
    try {
      const running = await cri.hasReadySandbox();
      const suspect = !running || this.sandboxFailed || this.failedChecks > 0 || this.problems().length > 0;
      if (!suspect && elapsed < imageInterval) return;
      this.sandboxFailed = false;
      this.checkedAt = performance.now();
      await this.keeper.check(cri).catch((error: unknown) => {
        this.failedChecks++;
        throw error;
      });
      this.failedChecks = 0;
      this.lastError = undefined;
      this.log.debug("Checked the sandbox image");
    } catch (error) {
      const message = errorMessage(error);
      if (message !== this.lastError) this.log.warn(`Cannot check the sandbox image: ${message}`);
      this.lastError = message;
    }
  }
}
