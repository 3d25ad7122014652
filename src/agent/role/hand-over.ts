import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "../../host/log.ts";
import { FileLock } from "../../kernel/lock.ts";
import { askAgent, YIELD_COMMAND } from "./client.ts";

export const LOCK_NAME = "agent.lock";

const EAGER_POLL_MS = 5;
const STANDBY_POLL_MS = 100;
/** After yielding, how long the lock is left for the successor to take. */
const COURTESY_MS = 300;
const ASK_AGAIN_MS = 500;
const KEEP_MS = 1000;
/** How long a successor may fail to program the node before it gives the node back, and then first waits. */
const TRIAL_MS = 3000;
const DISGRACE_MS = 30_000;

export interface Role {
  /** Has listed everything, has a plan, and sees nothing in its way. */
  prepared(): boolean;
  ready(): boolean;
  failure(): string | undefined;
  start(): Promise<void>;
  /** Resolves once nothing more will be written. */
  stop(): Promise<void>;
}

/**
 * Decides which of a node's agents writes: the one that holds a file lock. A newcomer that has synced asks the holder
 * to yield. The old agent then stands by, and takes the lock back if the newcomer dies or cannot do the job.
 */
export class HandOver {
  active = false;
  private readonly lock: FileLock;
  private yieldRequested: (() => void) | undefined;
  private notBefore = 0;
  private failedTrials = 0;

  constructor(
    private readonly runDir: string,
    private readonly role: Role,
    private readonly log: Logger,
  ) {
    this.lock = new FileLock(join(runDir, LOCK_NAME));
  }

  requestYield(): void {
    this.yieldRequested?.();
  }

  async run(): Promise<never> {
    for (let newcomer = true; ; ) {
      const displaced = await this.acquire(newcomer);
      this.active = true;
      this.log.info(displaced ? "Took over from the running agent" : "This is the node's active agent");
      const asked = new Promise<undefined>((resolve) => {
        this.yieldRequested = () => resolve(undefined);
      });
      const keeper = setInterval(() => this.lock.tryAcquire() || this.requestYield(), KEEP_MS);
      await this.role.start();
      const failure = await Promise.race([asked, displaced ? this.trial() : asked]);
      clearInterval(keeper);
      await this.role.stop();
      this.active = false;
      this.lock.release();
      if (failure) this.log.error(`Gave the node back to the last agent: ${failure}`);
      else this.log.info("Handed over to a new agent, and standing by");
      newcomer = failure !== undefined;
      await sleep(COURTESY_MS);
      if (failure) this.notBefore = performance.now() + DISGRACE_MS * 4 ** this.failedTrials++;
    }
  }

  /** Gives whether another agent made way. */
  private async acquire(newcomer: boolean): Promise<boolean> {
    let askedAt: number | undefined;
    while (!this.lock.tryAcquire()) {
      const now = performance.now();
      const mayAsk = newcomer && now >= this.notBefore && this.role.prepared();
      if (mayAsk && (askedAt === undefined || now - askedAt > ASK_AGAIN_MS)) {
        askedAt = now;
        await askAgent(this.runDir, YIELD_COMMAND, 1000).catch(() => undefined);
      }
      await sleep(mayAsk ? EAGER_POLL_MS : STANDBY_POLL_MS);
    }
    return askedAt !== undefined;
  }

  /** Resolves, with the reason, only if this agent keeps failing before it has programmed the node once. */
  private async trial(): Promise<string> {
    while (this.active && !this.role.ready()) {
      await sleep(TRIAL_MS);
      const failure = this.role.failure();
      if (failure && !this.role.ready()) return failure;
    }
    return new Promise(() => undefined);
  }
}
