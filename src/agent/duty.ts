import { utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { binDirsOf } from "../cni/installation.ts";
import { discoverPods } from "../cni/pod-repair.ts";
import { ensurePrivateDirectory } from "../host/files.ts";
import type { Logger } from "../host/log.ts";
import { errorMessage } from "../model/errors.ts";
import type { Parts } from "./assembly.ts";
import { DamageWatch } from "./damage-watch.ts";
import { DirectoryWatch } from "./directory-watch.ts";
import type { HostChecks } from "./host-checks.ts";
import type { HttpListener } from "./listener.ts";
import type { RequestServer } from "./request-server.ts";
import { AREAS } from "./suspicions.ts";

const TICK_MS = 2000;
/** The slow full pass, for damage that sends no notification. */
const TICKS_PER_BACKSTOP = 30;

/** All that only the node's active agent does. */
export class Duty {
  private watches: DirectoryWatch[] = [];
  private damage: DamageWatch | undefined;
  private timer: NodeJS.Timeout | undefined;
  private ticks = 0;

  constructor(
    private readonly parts: Parts,
    private readonly server: RequestServer,
    private readonly checks: HostChecks,
    private readonly metricsPort: HttpListener | undefined,
    private readonly log: Logger,
  ) {}

  async start(): Promise<void> {
    const { options, reconciler, pods, deferred, ruleMemory } = this.parts;
    ensurePrivateDirectory(options.stateDir);
    ruleMemory.load();
    // Listen before reading, so that nothing falls between the two.
    this.damage = new DamageWatch(this.parts, reconciler);
    await discoverPods(pods);
    await deferred.carryOut();
    await this.server.open();
    this.watches = [
      new DirectoryWatch(deferred.directory, () => this.quietly(() => deferred.carryOut())),
      ...[options.cniConfDir, ...binDirsOf(options)].map(
        (path) => new DirectoryWatch(path, () => reconciler.suspect("files")),
      ),
    ];
    this.setActive(true);
    this.timer = setInterval(() => this.quietly(() => this.tick()), TICK_MS);
    this.renewWatches();
  }

  async stop(): Promise<void> {
    const { reconciler, pods, deferred } = this.parts;
    clearInterval(this.timer);
    for (const watch of this.watches.splice(0)) watch[Symbol.dispose]();
    await this.server.close();
    await deferred.carryOut().catch(() => undefined);
    this.damage?.[Symbol.dispose]();
    this.setActive(false);
    await reconciler.loop.next();
    // The successor will change them, and they are read from the kernel again if this agent returns.
    pods.context.allocator.reset();
    for (const id of pods.attached.keys()) pods.context.announce(id, undefined);
    pods.attached.clear();
  }

  renewWatches(): void {
    for (const watch of this.watches) watch.renew();
  }

  /** The plugin answers STATUS from this file's age while no agent can. */
  beat(): void {
    const [path, now] = [join(this.parts.options.runDir, "heartbeat"), new Date()];
    this.quietly(async () => {
      try {
        utimesSync(path, now, now);
      } catch {
        writeFileSync(path, "");
      }
    });
  }

  private setActive(active: boolean): void {
    this.parts.reconciler.setWriting(active);
    this.metricsPort?.setActive(active);
    this.parts.pods.context.datapath.setActive?.(active);
    for (const feature of this.parts.desired.features) feature.setActive?.(active);
  }

  private async tick(): Promise<void> {
    const { reconciler, table } = this.parts;
    const paused = this.parts.paused();
    await this.server.open();
    if (reconciler.programmed) {
      this.beat();
      void this.checks.run();
    }
    for (const watch of this.watches) watch.poll();
    const lost = this.watches.find((watch) => watch.isDeadMount());
    if (lost) {
      // Only a new container gets a new mount.
      this.log.fatal(
        { cause: "cni-files-damaged" },
        `${lost.path} was deleted on the host. Exiting, to be started again`,
      );
      process.exit(1);
    }
    if (++this.ticks % TICKS_PER_BACKSTOP !== 0 || paused) return;
    for (const area of AREAS) reconciler.suspect(area);
    if (table.othersHaveWritten()) reconciler.suspectTable(undefined);
  }

  private quietly(work: () => Promise<void>): void {
    work().catch((error: unknown) => this.log.warn(errorMessage(error)));
  }
}
