import type { KubeClient } from "../kube/client.ts";
import { retryOnConflict } from "../kube/errors.ts";
import { CRDS } from "../kube/resources.ts";
import { PRODUCT } from "../names.ts";
import { customResourceDefinitions } from "../schemas/crds.ts";
import { forEachConcurrently } from "../support/concurrently.ts";
import { type JsonObject, jsonEquals, objectsAt, stringAt } from "../values/json.ts";
import { nameOf, resourceVersionOf } from "../values/objects.ts";
import { crdProblem, mergeCrd } from "./crd-plan.ts";
import type { Work } from "./work.ts";

/** Only a role or a setting that is off by default needs these, or nothing does. */
const OPTIONAL_GROUPS = ["eraser.sh", "openreports.io", "reports.kyverno.io"];

/** Creates the CRDs that are absent, and brings the others up to date. */
export async function updateCrds({ client, signal, dryRun, report }: Work): Promise<void> {
  await forEachConcurrently(customResourceDefinitions(), 3, (ours) =>
    retryOnConflict(async () => {
      const stored = await client.find(CRDS, "", nameOf(ours), { signal });
      const merged = stored && mergeCrd(ours, stored);
      const isCurrent = merged && jsonEquals(merged.spec, stored.spec);
      // Unlike a create, an apply names its object, so RBAC can allow it for these CRDs alone.
      const write = (): Promise<JsonObject> =>
        merged ? client.update(CRDS, merged, { signal }) : client.apply(CRDS, ours, { signal });
      const written = isCurrent || dryRun ? undefined : await write();
      const now = written ?? stored;
      if (now && !dryRun) await handBackToHelm(client, now, signal);
      // An API server drops the fields that it is too old for, so a write can change nothing.
      const isSame = isCurrent || (written && jsonEquals(written.spec, stored?.spec));
      if (!isSame) report(stored ? "update" : "create", `CustomResourceDefinition ${nameOf(ours)}`);
    }),
  );
}

/** Helm 4 refuses to upgrade or roll back a field that another manager has written, so on its CRDs Keelson claims none. */
async function handBackToHelm(client: KubeClient, crd: JsonObject, signal: AbortSignal): Promise<void> {
  const entries = objectsAt(crd, "metadata", "managedFields");
  const managedFields = entries.filter(({ manager }) => manager !== PRODUCT);
  if (managedFields.length === entries.length || !entries.some(({ manager }) => manager === "helm")) return;
  const metadata = { resourceVersion: resourceVersionOf(crd), managedFields };
  await client.patch(CRDS, "", nameOf(crd), { metadata }, { signal, metadataOnly: true });
}

/** What is wrong with the CRDs that Keelson needs. */
export async function checkCrds(client: KubeClient, signal: AbortSignal): Promise<string[]> {
  const needed = customResourceDefinitions().filter(
    (crd) => !OPTIONAL_GROUPS.includes(stringAt(crd, "spec", "group") ?? ""),
  );
  const problems: string[] = [];
  await forEachConcurrently(needed, 3, async (ours) => {
    const problem = crdProblem(ours, await client.find(CRDS, "", nameOf(ours), { signal }));
    if (problem) problems.push(problem);
  });
  return problems.sort();
}
