import { randomBytes } from "node:crypto";
import { waitFor } from "../../../src/host/wait.ts";
import { type Cluster, PATIENCE } from "./cluster.ts";
import { inPod, type RunningPod } from "./workloads.ts";

export interface StreamTotals {
  readonly answered: number;
  readonly failed: number;
  /** A lost first packet fails no request, since TCP sends it again. This counts those. */
  readonly resentSyns: number;
}

const MOST_ROUNDS = 100_000;

/**
 * A client may pick the same source port for a Service and, soon after, for a pod behind it. That pod sees one
 * connection twice, with unrelated timestamps, and its TIME_WAIT turns the second SYN away (TcpExtPAWSTimewait).
 * The SYN is resent though the network lost nothing, so a pod that is reached both ways must not keep that state.
 */
export async function keepNoTimeWait(cluster: Cluster, pod: RunningPod): Promise<void> {
  const command = await inPod(cluster, pod, ["sh", "-c", "echo 0 >/proc/sys/net/ipv4/tcp_max_tw_buckets"]);
  // The container's own /proc/sys is read-only.
  await cluster.node(pod.node).exec(command.filter((word) => word !== "--mount"));
}

/**
 * Opens one new connection after another from a pod, to each URL in turn, until `stop` is called.
 * The pod may serve other streams too. One that only serves needs `keepNoTimeWait` from the caller.
 */
export async function startStream(
  cluster: Cluster,
  pod: RunningPod,
  urls: readonly string[],
  seconds = 5,
): Promise<{ stop(): Promise<StreamTotals> }> {
  const flag = `/tmp/stream-${randomBytes(4).toString("hex")}`;
  const script = `
    resent() { awk '/^TcpExt/ { if (column) print $column; else for (i = 1; i <= NF; i++) if ($i == "TCPSynRetrans") column = i }' /proc/1/net/netstat; }
    answered=0 failed=0 round=0 before=$(resent)
    : >${flag}
    while [ -e ${flag} ] && [ $((round += 1)) -le ${MOST_ROUNDS} ]; do
      for url; do
        if timeout ${seconds} wget -qO /dev/null "$url" 2>/dev/null; then answered=$((answered + 1)); else failed=$((failed + 1)); fi
      done
      usleep 30000
    done
    echo $answered $failed $(($(resent) - before))`;
  const node = cluster.node(pod.node);
  const enter = await inPod(cluster, pod, []);
  await keepNoTimeWait(cluster, pod);
  const running = node.attempt([...enter, "/bin/sh", "-c", script, "sh", ...urls], { timeoutMs: 3_600_000 });
  await waitFor("the stream to start", () => node.exec([...enter, "/bin/ls", flag]), PATIENCE);
  return {
    async stop() {
      await node.exec([...enter, "/bin/rm", flag]);
      const { stdout, stderr } = await running;
      const [answered, failed, resentSyns] = stdout.split(" ").map(Number);
      if (answered === undefined || failed === undefined || resentSyns === undefined)
        throw new Error(`The stream died: ${stderr}`);
      return { answered, failed, resentSyns };
    },
  };
}

/** Runs `work` under streams from each of `pods`, and adds their totals up. */
export async function duringStreams(
  cluster: Cluster,
  pods: readonly RunningPod[],
  urls: readonly string[],
  work: () => Promise<unknown>,
): Promise<StreamTotals> {
  const streams = await Promise.all(pods.map((pod) => startStream(cluster, pod, urls)));
  const stopAll = (): Promise<StreamTotals[]> => Promise.all(streams.map((stream) => stream.stop()));
  await work().catch(async (error) => {
    await stopAll().catch(() => undefined);
    throw error;
  });
  const totals = await stopAll();
  const sum = (key: keyof StreamTotals): number => totals.reduce((total, each) => total + each[key], 0);
  return { answered: sum("answered"), failed: sum("failed"), resentSyns: sum("resentSyns") };
}
