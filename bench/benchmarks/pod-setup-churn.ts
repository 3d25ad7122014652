import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { kill } from "../../src/lab/host.ts";
import type { Benchmark, Measurement } from "../benchmark.ts";
import { growth } from "../figures.ts";
import { createSandboxes, timePlugin } from "../rig/plugin-timer.ts";
import { Population } from "../rig/population.ts";
import { histogram } from "../rig/processes.ts";
import { holdfastStack } from "../rig/stack.ts";
import { interleaved, median, quantile, rounded } from "../statistics.ts";

const SERVICES = 5000;
const CHANGES_PER_SECOND = 50;
const PODS = 100;
const ROUNDS = 10;

export const benchmark: Benchmark = {
  title: "Adding pods while Services churn",
  method: `One ADD every 10 ms or so, timed as a whole process, on an agent that holds 5,000 Services. Rounds of 100 alternate
between a quiet cluster and one where ${CHANGES_PER_SECOND} endpoints a second are replaced. The API server, etcd and the
writer share the agent's processors.`,

  async run(bench) {
    const { client, kubeconfig } = await bench.api();
    await new Population(client).growTo(SERVICES);
    const stack = await holdfastStack(bench);
    const node = stack.lab.node(1);
    const pods = await createSandboxes(stack, node, PODS);
    const command = ["--import", "tsx", "bench/rig/churn.ts", kubeconfig, String(SERVICES), String(CHANGES_PER_SECOND)];
    const churn = spawn(process.execPath, command, { stdio: ["ignore", "pipe", "inherit"] });
    bench.defer(() => kill(churn));
    await once(churn.stdout, "data");

    const commits = async (): Promise<number> => (await histogram(node, stack.timing.port, stack.timing.metric)).count;
    const [idle, busy]: [number[], number[]] = [[], []];
    const round = (signal: "SIGSTOP" | "SIGCONT", samples: number[]) => async (): Promise<number> => {
      if (!churn.kill(signal)) throw new Error("The writer has died");
      await sleep(700);
      const [before, started] = [await commits(), performance.now()];
      for (const pod of pods) {
        await sleep(10);
        samples.push(await timePlugin(stack, node, "ADD", [pod]));
      }
      const rate = ((await commits()) - before) / ((performance.now() - started) / 1000);
      await timePlugin(stack, node, "DEL", pods);
      return rate;
    };
    const [idleRates = [], busyRates = []] = await interleaved(
      [round("SIGSTOP", idle), round("SIGCONT", busy)],
      ROUNDS,
    );
    const tail = (label: string, samples: number[], rates: number[]): Measurement => ({
      label,
      value: quantile(samples, 0.99),
      detail: `of ${samples.length}, whose median is ${rounded(median(samples))}; ${rounded(median(rates))} commits of Services a second`,
    });
    return [
      growth(
        "ADD p99, from idle to churn",
        "ms",
        2,
        tail("Holdfast, idle", idle, idleRates),
        tail("Holdfast, churn", busy, busyRates),
      ),
    ];
  },
};
