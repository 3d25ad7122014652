import { readFileSync } from "node:fs";
import { get } from "node:http";
import { networkInterfaces } from "node:os";
import type { HostRoot } from "./host-root.ts";

/** What upkeep can ask of the node that it runs on, besides files. */
export interface Machine {
  restart(unit: string): Promise<void>;
  /** As `systemctl is-active` prints it: "active", "activating", "failed" and so on. */
  unitState(unit: string): Promise<string>;
  reloadUnits(): Promise<void>;
  reboot(): Promise<void>;
  bootId(): string;
  /** Says what is wrong with the kubelet's health check, or gives `undefined` for a 200. */
  kubeletFault(): Promise<string | undefined>;
  loopbackIsUp(): boolean;
  raiseLoopback(): Promise<void>;
}

const PROBE_TIMEOUT_MS = 5000;

/** With no `healthUrl`, the machine has no kubelet to check. */
export function localMachine(host: HostRoot, healthUrl: URL | undefined): Machine {
  const systemctl = async (...args: string[]): Promise<void> => void (await host.run("systemctl", args));
  return {
    restart: async (unit) => {
      // A unit that crashed on a bad config can hit its start limit, which would refuse the rollback's restart too.
      // systemd does not show that: `Result` keeps the first failure. Resetting fails for a unit that is not loaded.
      await host.attempt("systemctl", ["reset-failed", unit]);
      await systemctl("restart", unit);
    },
    unitState: async (unit) => {
      const { failure, stdout } = await host.attempt("systemctl", ["is-active", unit]);
      return failure === undefined ? "active" : stdout.trim() || "inactive";
    },
    reloadUnits: () => systemctl("daemon-reload"),
    reboot: () => systemctl("reboot"),
    bootId: () => readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim(),
    kubeletFault: async () => healthUrl && probe(healthUrl),
    // Only interfaces that are up are listed.
    loopbackIsUp: () => "lo" in networkInterfaces(),
    raiseLoopback: async () => void (await host.run("ip", ["link", "set", "lo", "up"])),
  };
}

function probe(url: URL): Promise<string | undefined> {
  return new Promise((resolve) => {
    const signal = AbortSignal.timeout(PROBE_TIMEOUT_MS);
    get(url, { agent: false, signal }, (response) => {
      resolve(response.statusCode === 200 ? undefined : `${url} gave ${response.statusCode}`);
      response.destroy();
    }).on("error", (error) => {
      resolve(signal.aborted ? `${url} gave no answer in ${PROBE_TIMEOUT_MS / 1000} s` : `${url}: ${error.message}`);
    });
  });
}
