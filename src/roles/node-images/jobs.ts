import { randomBytes } from "node:crypto";
import { resourcePath } from "../../kube/client.ts";
import { CONFIG_MAPS, PODS } from "../../kube/resources.ts";
import { ANNOTATIONS, ERASER, LABELS } from "../../names.ts";
import {
  booleanAt,
  isArray,
  isObject,
  type Json,
  type JsonObject,
  numberAt,
  stringAt,
  stringsAt,
} from "../../values/json.ts";
import { parseJson } from "../../values/json-text.ts";
import { annotationOf, formatTime, nameOf, ownerReference, uidOf } from "../../values/objects.ts";
import type { NodeImagesDeps } from "./deps.ts";
import { IMAGE_JOBS, JOB_FILES, jobLabels, POD_TEMPLATES } from "./names.ts";
import type { Attempt, Progress, Terms } from "./plan.ts";
import { type Launch, podTemplateOf } from "./pod-template.ts";

type Deps = Pick<NodeImagesDeps, "client" | "names" | "log" | "events">;

export interface JobInputs {
  readonly nodes: readonly string[];
  readonly skipped: number;
  readonly exclusions: readonly string[];
  readonly images: readonly string[];
}

export type Counts = {
  readonly desired: number;
  readonly succeeded: number;
  readonly failed: number;
  readonly skipped: number;
};

const CAUSES_IN_A_MESSAGE = 5;

export function phaseOf(job: JsonObject): string {
  return stringAt(job, "status", "phase") ?? "";
}

export function jsonIn(text: string | undefined): Json | undefined {
  try {
    return parseJson(text ?? "");
  } catch {
    return undefined;
  }
}

function isAmount(value: Json | undefined): value is number {
  return typeof value === "number" && value >= 0;
}

export function attemptIn(written: Json | undefined): Attempt | undefined {
  if (!isObject(written)) return undefined;
  const { attempt, succeeded, failed, skipped } = written;
  return isAmount(attempt) && isAmount(succeeded) && isAmount(failed) && isAmount(skipped)
    ? { attempt, succeeded, failed, skipped }
    : undefined;
}

/** Nothing if they cannot be read: another version may have written them. Such a job is called off. */
export function termsOf(job: JsonObject): Terms | undefined {
  const written = jsonIn(annotationOf(job, ANNOTATIONS.imageJobTerms));
  if (!isObject(written)) return undefined;
  const { imageList, successRatio, nodeDeadlineMs, delayOnSuccessMs, delayOnFailureMs } = written;
  if (imageList !== undefined && typeof imageList !== "string") return undefined;
  if (!isAmount(successRatio) || successRatio > 1 || !isAmount(nodeDeadlineMs)) return undefined;
  if (!isAmount(delayOnSuccessMs) || !isAmount(delayOnFailureMs)) return undefined;
  const [database, key] = [stringAt(written, "sharing", "database"), stringAt(written, "sharing", "key")];
  return {
    ...{ imageList, successRatio, nodeDeadlineMs, delayOnSuccessMs, delayOnFailureMs },
    dryRun: booleanAt(written, "dryRun"),
    maxConcurrentNodes: numberAt(written, "maxConcurrentNodes"),
    dueMs: numberAt(written, "dueMs"),
    retry: attemptIn(written.retry),
    sharing: database && key ? { database, key } : undefined,
  };
}

/** The nodes that a job's ConfigMap lists, or nothing if that cannot be read. */
export function nodesIn(inputs: JsonObject | undefined): readonly string[] | undefined {
  const nodes = jsonIn(stringAt(inputs, "data", JOB_FILES.nodes));
  return isArray(nodes) && nodes.every((node) => typeof node === "string") ? nodes : undefined;
}

/** The exclusions that a job's ConfigMap has so far. */
export function exclusionsOf(inputs: JsonObject): readonly string[] {
  return stringsAt(jsonIn(stringAt(inputs, "data", JOB_FILES.exclusions)), "excluded");
}

export function exclusionsFile(exclusions: readonly string[]): JsonObject {
  return { [JOB_FILES.exclusions]: JSON.stringify({ excluded: exclusions }) };
}

export function writeJobStatus({ client }: Deps, job: JsonObject, status: JsonObject): Promise<JsonObject> {
  return client.patch(IMAGE_JOBS, "", nameOf(job), { status }, { subResource: "status" });
}

/** Makes an ImageJob with its ConfigMap and PodTemplate. Its status is written last: one with none was never ready. */
export async function createJob(
  deps: Deps,
  launch: Omit<Launch, "job">,
  { nodes, skipped, exclusions, images }: JobInputs,
): Promise<JsonObject> {
  const { client, names } = deps;
  const { terms, config } = launch;
  const name = `imagejob-${randomBytes(4).toString("hex")}`;
  const labels = { ...jobLabels(names), [ERASER.ownerLabel]: terms.imageList ? "imagelist-controller" : "collector" };
  const annotations = { [ANNOTATIONS.imageJobTerms]: JSON.stringify(terms) };
  const job = await client.create(IMAGE_JOBS, {
    apiVersion: "eraser.sh/v1",
    kind: "ImageJob",
    metadata: { name, labels, annotations },
  });
  const metadata = {
    name,
    namespace: names.namespace,
    labels,
    ownerReferences: [{ ...ownerReference(job), controller: true }],
  };
  const data = {
    ...exclusionsFile(exclusions),
    [JOB_FILES.nodes]: JSON.stringify(nodes),
    [JOB_FILES.images]: JSON.stringify(images),
    [JOB_FILES.scanner]: config.scanner?.config ?? "",
    ...(launch.network?.authorities && { [JOB_FILES.authorities]: launch.network.authorities }),
  };
  await client.create(CONFIG_MAPS, { apiVersion: "v1", kind: "ConfigMap", metadata, data });
  await client.create(POD_TEMPLATES, {
    apiVersion: "v1",
    kind: "PodTemplate",
    metadata,
    template: podTemplateOf({ ...launch, job: name }),
  });
  return writeJobStatus(deps, job, { phase: "Running", desired: nodes.length, succeeded: 0, failed: 0, skipped });
}

export function noRoom(reason: string): string {
  return `skipped for lack of room: ${reason}`;
}

export function describeOutcome(
  { succeeded, failed, skipped }: Counts,
  { failures, full }: Pick<Progress, "failures" | "full">,
): string {
  const causes = [...failures, ...[...full].map(([node, reason]) => [node, noRoom(reason)])]
    .slice(0, CAUSES_IN_A_MESSAGE)
    .map(([node, cause]) => `; ${node}: ${cause}`);
  return `${succeeded} succeeded, ${failed} failed, ${skipped} skipped${causes.join("")}`;
}

export async function endJob(
  deps: Deps,
  job: JsonObject,
  terms: Terms,
  phase: Progress["phase"],
  counts: Counts,
  message: string,
): Promise<void> {
  await deps.client.patch(IMAGE_JOBS, "", nameOf(job), {
    metadata: { annotations: { [ANNOTATIONS.imageJobMessage]: message } },
  });
  const deleteAfter = formatTime(
    Date.now() + (phase === "Completed" ? terms.delayOnSuccessMs : terms.delayOnFailureMs),
  );
  await writeJobStatus(deps, job, { ...counts, phase, deleteAfter });
  const isGood = phase === "Completed";
  deps.log[isGood ? "info" : "error"]({ job: nameOf(job), phase, detail: message }, "an image job ended");
  deps.events.record({
    regarding: job,
    source: "keelson",
    type: isGood ? "Normal" : "Warning",
    reason: phase,
    action: "None",
    message,
  });
}

/** The job goes last, so that a restart halfway still finds what to clear. */
export async function deleteJob({ client, names }: Deps, job: JsonObject): Promise<void> {
  const name = nameOf(job);
  const query = { labelSelector: `${LABELS.imageJob}=${name}` };
  // The reply lists every Pod. Their metadata alone keeps it small.
  const headers = { accept: "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json" };
  await client.request({ method: "DELETE", path: resourcePath(PODS, names.namespace), query, headers });
  for (const type of [POD_TEMPLATES, CONFIG_MAPS]) await client.delete(type, names.namespace, name);
  await client.delete(IMAGE_JOBS, "", name, { uid: uidOf(job) });
}
