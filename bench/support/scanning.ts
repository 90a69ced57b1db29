import assert from "node:assert/strict";
import { setTimeout as pause } from "node:timers/promises";
import { connect, type KubeClient } from "../../src/kube/client.ts";
import { CONFIG_MAPS, NAMESPACES, PODS } from "../../src/kube/resources.ts";
import { forEachConcurrently } from "../../src/support/concurrently.ts";
import { objectAt } from "../../src/values/json.ts";
import type { ControlPlane } from "../../test/support/control-plane.ts";
import { type Server, serveKeelson, startCluster } from "../../test/support/keelson.ts";
import { GiveUp, waitUntil } from "../../test/support/wait.ts";
import { WRITERS } from "./bare-writes.ts";
import { cpuSeconds, createsBy, droppedEvents, memoryMb, workloadPods } from "./cluster.ts";
import { type CpuSplit, countCpu } from "./cpu-split.ts";
import { podSecurityPolicies } from "./workload.ts";

const PODS_PER_NAMESPACE = 500;
const QUIET_MS = 1_500;

/** Runs work on a cluster that has this many Pods, and the Pod Security policies. */
export async function withPods<T>(
  count: number,
  work: (plane: ControlPlane, client: KubeClient) => Promise<T>,
  apiServerFlags: readonly string[] = [],
): Promise<T> {
  const plane = await startCluster({ apiServerFlags });
  const client = connect({ kubeconfig: plane.kubeconfig });
  try {
    const namespaces = count / PODS_PER_NAMESPACE;
    for (let i = 0; i < namespaces; i++) await client.create(NAMESPACES, { metadata: { name: `team-${i}` } });
    await forEachConcurrently((await workloadPods(plane, count)).entries(), WRITERS, ([i, pod]) => {
      const metadata = { ...objectAt(pod, "metadata"), namespace: `team-${i % namespaces}` };
      return client.create(PODS, { ...pod, metadata }, { metadataOnly: true });
    });
    for (const policy of podSecurityPolicies("legacy", false)) await plane.api.create(policy);
    await client.create(CONFIG_MAPS, { metadata: { namespace: "keelson", name: "keelson" } });
    return await work(plane, client);
  } finally {
    client.close();
    await plane.stop();
  }
}

/** The log line of the server's nth scan. */
export async function nthScan(
  server: Server,
  n: number,
): Promise<Record<"seconds" | "judged" | "written" | "deleted", number>> {
  const lines = (): string[] => {
    const log = server.daemon.log();
    if (log.includes("ECONNREFUSED")) throw new GiveUp("the API server has stopped, perhaps for lack of memory");
    return log.match(/.*"scan finished".*/g) ?? [];
  };
  return JSON.parse(await waitUntil(`scan ${n}`, () => lines()[n - 1], { timeoutMs: 3_600_000, intervalMs: 100 }));
}

/** The moment at which a server last created something. */
async function lastCreateMs(server: Server): Promise<number> {
  let [count, changedMs] = [await createsBy(server), performance.now()];
  while (performance.now() - changedMs < QUIET_MS) {
    await pause(250);
    const now = await createsBy(server);
    if (now !== count) [count, changedMs] = [now, performance.now()];
  }
  return changedMs;
}

export interface FirstScan extends CpuSplit {
  readonly server: Server;
  /** From the start of the process until its last Event is stored. */
  readonly seconds: number;
  readonly peakMb: number;
}

/** Starts the reports role on a cluster that has no report. */
export async function firstScan(plane: ControlPlane, count: number, args: readonly string[] = []): Promise<FirstScan> {
  const [startedMs, cpu] = [performance.now(), countCpu(plane)];
  const server = await serveKeelson(plane, { roles: "reports", args: ["--logging-format", "json", ...args] });
  const { judged, written } = await nthScan(server, 1);
  assert.deepEqual([judged, written], [count, count]);
  const seconds = ((await lastCreateMs(server)) - startedMs) / 1000;
  assert.equal(await droppedEvents(server), 0);
  const { pid } = server.daemon;
  return { server, seconds, ...cpu(), driver: cpuSeconds(pid), peakMb: memoryMb(pid, "VmHWM") };
}
