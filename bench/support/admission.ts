import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { forEachConcurrently } from "../../src/support/concurrently.ts";
import { type JsonObject, objectsAt, stringAt } from "../../src/values/json.ts";
import { isReady } from "../../test/support/admission.ts";
import { target } from "../../test/support/api.ts";
import type { ControlPlane } from "../../test/support/control-plane.ts";
import { runKeelson, type Server } from "../../test/support/keelson.ts";
import { waitUntil } from "../../test/support/wait.ts";
import { workloadPods } from "./cluster.ts";

const POD_COUNT = 200;

export const ADMISSION_API = "admissionregistration.k8s.io/v1";

/** A server that answers AdmissionReviews. */
export interface Webhook {
  readonly pid: number;
  readonly port: number;
  readonly ca: string;
  readonly path: string;
}

type Stage = "Mutating" | "Validating";

async function webhooksOf(plane: ControlPlane, stage: Stage): Promise<JsonObject[]> {
  const name = `keelson-resource-${stage.toLowerCase()}-webhook-cfg`;
  return objectsAt(await plane.api.get(target(ADMISSION_API, `${stage}WebhookConfiguration`, name)), "webhooks");
}

/** The workload's Pods as written, and as the API server fills them in before admission. */
export async function preparePods(plane: ControlPlane): Promise<{ written: JsonObject[]; filled: JsonObject[] }> {
  const written = await workloadPods(plane, POD_COUNT);
  const filled: JsonObject[] = [];
  for (const pod of written) filled.push(await plane.api.create(pod, { dryRun: "All" }));
  return { written, filled };
}

/** Whether `keelson apply` denies each Pod: the verdicts that admission must match. */
export async function offlineDenials(
  plane: ControlPlane,
  policies: readonly JsonObject[],
  pods: readonly JsonObject[],
): Promise<boolean[]> {
  const [policyFile = "", podFile = ""] = [policies, pods].map((items, i) => {
    const file = join(plane.folder, `offline-${i}.json`);
    writeFileSync(file, JSON.stringify({ apiVersion: "v1", kind: "List", items }));
    return file;
  });
  const { stdout } = await runKeelson(plane, [
    "apply",
    policyFile,
    "-r",
    podFile,
    "--policy-report",
    "--output-format",
    "json",
  ]);
  const failures = objectsAt(JSON.parse(stdout.slice(stdout.indexOf("{"))), "results").filter(
    ({ result }) => result === "fail" || result === "error",
  );
  const denied = new Set(failures.flatMap((result) => objectsAt(result, "resources").map(({ name }) => name)));
  assert.ok(denied.size > 0 && denied.size < pods.length, "the workload has both good and bad Pods");
  return pods.map((pod) => denied.has(stringAt(pod, "metadata", "name")));
}

export async function installAll(plane: ControlPlane, policies: readonly JsonObject[]): Promise<void> {
  await forEachConcurrently(policies, 4, (policy) => plane.api.apply(policy));
  for (const policy of policies)
    await waitUntil("a policy to be ready", async () => isReady(await plane.api.get(policy)), { timeoutMs: 300_000 });
}

export async function removeAll(plane: ControlPlane, policies: readonly JsonObject[]): Promise<void> {
  for (const policy of policies) await plane.api.delete(policy);
  for (const stage of ["Mutating", "Validating"] as const)
    await waitUntil("the webhook to go", async () => (await webhooksOf(plane, stage)).length === 0);
}

/** The first of a server's registered webhooks. */
export async function registeredWebhook(
  plane: ControlPlane,
  server: Server,
  stage: Stage = "Validating",
): Promise<Webhook> {
  const [webhook] = await webhooksOf(plane, stage);
  const ca = Buffer.from(stringAt(webhook, "clientConfig", "caBundle") ?? "", "base64").toString();
  const path = new URL(stringAt(webhook, "clientConfig", "url") ?? "").pathname;
  return { pid: server.daemon.pid, port: server.webhookPort, ca, path };
}

export function isDenial(status: number, body: Buffer): boolean {
  assert.equal(status, 200);
  return body.includes('"allowed":false');
}
