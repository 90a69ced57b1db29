import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { issueAuthority, issueServing } from "../../src/server/https/issue.ts";
import { type JsonObject, objectAt } from "../../src/values/json.ts";
import { labelOf } from "../../src/values/objects.ts";
import { target } from "../../test/support/api.ts";
import type { ControlPlane } from "../../test/support/control-plane.ts";
import { freePort } from "../../test/support/process.ts";
import { waitUntil } from "../../test/support/wait.ts";
import { ADMISSION_API, type Webhook } from "./admission.ts";
import { admissionReview, applyLoad, httpRequest } from "./load.ts";

/** The API server sends the floor the Pods of this namespace, and Keelson the others, so that their rounds can alternate. */
export const FLOOR_NAMESPACE = "floor";

export function namespacesSelector(operator: "In" | "NotIn", ...values: readonly string[]): JsonObject {
  return { matchExpressions: [{ key: "kubernetes.io/metadata.name", operator, values }] };
}

export async function startFloor(plane: ControlPlane): Promise<Webhook> {
  const lifetime = { notBefore: new Date(Date.now() - 60_000), notAfter: new Date(Date.now() + 86_400_000) };
  const authority = await issueAuthority("floor", lifetime, "ECDSA");
  const files = Object.entries(await issueServing(authority, ["127.0.0.1"], lifetime, "ECDSA")).map(([name, pem]) => {
    writeFileSync(join(plane.folder, `floor.${name}`), pem);
    return join(plane.folder, `floor.${name}`);
  });
  const port = await freePort();
  const script = fileURLToPath(new URL("floor-webhook.mjs", import.meta.url));
  const daemon = plane.startDaemon("floor", process.execPath, [script, String(port), ...files]);
  await waitUntil("the floor", () => daemon.log().includes("listening"));
  const webhook = {
    name: "floor.example.com",
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    clientConfig: { url: `https://127.0.0.1:${port}/`, caBundle: Buffer.from(authority.cert).toString("base64") },
    rules: [{ apiGroups: [""], apiVersions: ["v1"], resources: ["pods"], operations: ["CREATE"] }],
    namespaceSelector: namespacesSelector("In", FLOOR_NAMESPACE),
  };
  await plane.api.create(target("v1", "Namespace", FLOOR_NAMESPACE));
  await plane.api.create({ ...target(ADMISSION_API, "ValidatingWebhookConfiguration", "floor"), webhooks: [webhook] });
  return { pid: daemon.pid, port, ca: authority.cert, path: "/" };
}

/** From now on, the floor answers for each of these Pods as the model does. */
export async function imitate(floor: Webhook, model: Webhook, pods: readonly JsonObject[]): Promise<void> {
  const responses: Record<string, JsonObject> = {};
  const onReply = (index: number, _status: number, body: Buffer): void => {
    responses[labelOf(pods[index], "app") ?? ""] = objectAt(JSON.parse(String(body)), "response") ?? {};
  };
  const requests = pods.map((pod) => httpRequest(model.path, admissionReview(pod)));
  await applyLoad({ ...model, requests, onReply }, 0);
  await applyLoad({ ...floor, requests: [httpRequest("/", responses, { method: "PUT" })] }, 0);
}
