// `migrate --compare` on 10,000 Pods, whose reports the first release wrote under Kyverno's names, with five of them falsified.

import assert from "node:assert/strict";
import { join } from "node:path";
import { POLICY_REPORTS } from "../src/cluster/reporting/report-types.ts";
import { connect, type KubeClient } from "../src/kube/client.ts";
import { NAMESPACES, PODS } from "../src/kube/resources.ts";
import { forEachConcurrently } from "../src/support/concurrently.ts";
import { objectAt, objectsAt, stringAt } from "../src/values/json.ts";
import { parseJson } from "../src/values/json-text.ts";
import type { ControlPlane } from "../test/support/control-plane.ts";
import { runKeelson, serveKeelson, startCluster } from "../test/support/keelson.ts";
import { copyAsKyverno } from "../test/support/released.ts";
import { waitUntil } from "../test/support/wait.ts";
import { median, printHeading, printRow, workloadPods } from "./support/cluster.ts";
import { podSecurityPolicies } from "./support/workload.ts";

const COUNT = 10_000;
const ROUNDS = 3;
const PLANTED = 5;

async function reportAsKyverno(plane: ControlPlane, client: KubeClient): Promise<void> {
  await client.create(NAMESPACES, { metadata: { name: "kyverno" } });
  await forEachConcurrently(await workloadPods(plane, COUNT), 16, (pod) =>
    client.create(PODS, { ...pod, metadata: { ...objectAt(pod, "metadata"), namespace: "default" } }),
  );
  for (const policy of podSecurityPolicies("legacy", false)) await plane.api.create(policy);
  const { binary } = await copyAsKyverno(join(plane.folder, "stand-in"));
  const args = ["--name=kyverno", "--omit-events=PolicyViolation,PolicyApplied"];
  const { daemon } = await serveKeelson(plane, { roles: "reports", namespace: "kyverno", binary, args });
  await waitUntil("the scan", () => daemon.log().includes("scan finished"), { timeoutMs: 900_000, intervalMs: 500 });
  await daemon.stop();
}

/** Gives each as `pod policy/rule`. */
async function plant(client: KubeClient): Promise<string[]> {
  const reports = await client.list(POLICY_REPORTS.namespaced);
  assert.equal(reports.length, COUNT);
  const planted: string[] = [];
  for (const [n, report] of reports.filter((_, index) => index % (COUNT / PLANTED) === 0).entries()) {
    const results = objectsAt(report, "results").map((entry, index) => {
      if (index !== n) return entry;
      planted.push(`${stringAt(report, "scope", "name")} ${entry.policy}/${entry.rule}`);
      return { ...entry, result: entry.result === "pass" ? "fail" : "pass" };
    });
    await client.update(POLICY_REPORTS.namespaced, { ...report, results });
  }
  return planted;
}

async function secondsToFind(plane: ControlPlane, planted: readonly string[]): Promise<number> {
  const startMs = performance.now();
  const { code, stdout } = await runKeelson(plane, ["migrate", "--compare", "--output-format=json"], {
    timeoutMs: 600_000,
  });
  const seconds = (performance.now() - startMs) / 1000;
  const found = objectsAt(parseJson(stdout), "results")
    .filter(({ result, category }) => result === "fail" && category !== "verdict")
    .map((entry) => `${objectsAt(entry, "resources")[0]?.name} ${entry.policy}/${entry.rule}`);
  assert.deepEqual([code, found.sort()], [1, planted.toSorted()]);
  return seconds;
}

export async function run(): Promise<void> {
  const plane = await startCluster({ controllerManager: ["clusterrole-aggregation"] });
  const client = connect({ kubeconfig: plane.kubeconfig });
  try {
    await reportAsKyverno(plane, client);
    const planted = await plant(client);
    const times: number[] = [];
    for (let round = 0; round < ROUNDS; round++) times.push(await secondsToFind(plane, planted));
    const [least, middle, most] = [Math.min(...times), median(times), Math.max(...times)].map((s) => s.toFixed(1));
    printHeading();
    const work = `finding the ${planted.length} differences, and no other`;
    printRow(work, `${middle} s (${least} to ${most})`, "under 60 s", median(times) < 60);
  } finally {
    client.close();
    await plane.stop();
  }
}
