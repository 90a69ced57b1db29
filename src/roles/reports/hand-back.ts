import { predecessorLease } from "../../cluster/handover.ts";
import { patiently } from "../../cluster/patience.ts";
import type { ReportTypes } from "../../cluster/reporting/report-types.ts";
import { isObjectMissing } from "../../kube/errors.ts";
import { KYVERNO, LABELS } from "../../names.ts";
import { forEachConcurrently } from "../../support/concurrently.ts";
import { nameOf, namespaceOf } from "../../values/objects.ts";
import type { ReportsDeps } from "./deps.ts";

/** Gives this installation's reports to a Kyverno that has come back. It updates only those that carry its label. */
export async function handReportsBack(
  { client, names, log }: Pick<ReportsDeps, "client" | "names" | "log">,
  types: ReportTypes,
  signal: AbortSignal,
): Promise<void> {
  const ours = { labelSelector: `${LABELS.managedBy}=${names.installation}`, metadataOnly: true, signal };
  const theirs = { metadata: { labels: { [LABELS.managedBy]: KYVERNO } } };
  await patiently({ log, signal }, "cannot hand the reports back to Kyverno", async () => {
    if (!(await predecessorLease(client, "reports"))) return;
    for (const type of [types.namespaced, types.cluster])
      for await (const { items } of client.pages(type, { ...ours, allowInconsistent: true }))
        await forEachConcurrently(items, 8, async (report) => {
          await client.patch(type, namespaceOf(report), nameOf(report), theirs, { signal }).catch((error: unknown) => {
            if (!isObjectMissing(error)) throw error;
          });
        });
  });
}
