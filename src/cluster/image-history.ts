/** The record of image jobs: a ConfigMap for each, which outlasts the job. */
import type { KubeClient } from "../kube/client.ts";
import { CONFIG_MAPS } from "../kube/resources.ts";
import { ANNOTATIONS, LABELS, type Names } from "../names.ts";
import { type ImageEntry, parseImageEntry } from "../node-agent/messages.ts";
import { pack, unpack } from "../support/packed.ts";
import { booleanAt, field, isArray, type JsonObject, numberAt, objectsAt, stringAt } from "../values/json.ts";
import { annotationOf, labelOf, nameOf } from "../values/objects.ts";

export interface NodeRecord {
  readonly node: string;
  /** Why it failed or was skipped, or why its images are not listed. */
  readonly problem?: string;
  readonly images: readonly ImageEntry[];
  /** How many more images there was no room for. */
  readonly omitted?: number;
}

export interface RunRecord {
  readonly job: string;
  readonly startedBy: string;
  readonly startedAt: string;
  readonly endedAt: string;
  readonly phase: string;
  readonly dryRun: boolean;
  readonly message: string;
  /** Only those with something to tell. */
  readonly nodes: readonly NodeRecord[];
}

/** What a ConfigMap holds, less room for its metadata. */
export const MAX_STORED_LENGTH = 900_000;
export const MAX_UNPACKED_BYTES = 64_000_000;

const VERSION = 1;
const KEY = "run";

/** Nodes mostly lose the same images, so each entry is written once. Past the limit the longest lists are cut. */
export function packRun(run: RunRecord, maxLength: number = MAX_STORED_LENGTH): string {
  let most = Math.max(0, ...run.nodes.map(({ images }) => images.length));
  let { nodes: kept } = run;
  for (;;) {
    const indexes = new Map<string, number>();
    const entries: ImageEntry[] = [];
    const indexOf = (entry: ImageEntry): number => {
      const key = JSON.stringify(entry);
      const index = indexes.get(key) ?? entries.push(entry) - 1;
      indexes.set(key, index);
      return index;
    };
    const nodes = kept.map(({ images, ...rest }) => ({
      ...rest,
      images: images.slice(0, most).map(indexOf),
      ...(images.length > most && { omitted: images.length - most }),
    }));
    const packed = pack(VERSION, { ...run, nodes, entries });
    if (packed.length <= maxLength || kept.length === 0) return packed;
    if (most > 0) most = Math.floor(most * 0.6);
    else kept = kept.slice(0, kept.length / 2);
  }
}

export function unpackRun(text: string | undefined): RunRecord | undefined {
  const stored = unpack(VERSION, text, MAX_UNPACKED_BYTES);
  if (!stored) return undefined;
  const entries = objectsAt(stored, "entries").map(parseImageEntry);
  const textAt = (key: string): string => stringAt(stored, key) ?? "";
  const nodeOf = (node: JsonObject): NodeRecord => {
    const indexes = field(node, "images");
    return {
      node: stringAt(node, "node") ?? "",
      problem: stringAt(node, "problem"),
      images: (isArray(indexes) ? indexes : []).flatMap((index) => entries[Number(index)] ?? []),
      omitted: numberAt(node, "omitted"),
    };
  };
  return {
    job: textAt("job"),
    startedBy: textAt("startedBy"),
    startedAt: textAt("startedAt"),
    endedAt: textAt("endedAt"),
    phase: textAt("phase"),
    dryRun: booleanAt(stored, "dryRun") ?? false,
    message: textAt("message"),
    nodes: objectsAt(stored, "nodes").map(nodeOf),
  };
}

/** The names of the records' ConfigMaps, the latest first. */
export async function listRuns(client: KubeClient, names: Names): Promise<string[]> {
  const options = { namespace: names.namespace, labelSelector: `${LABELS.imageStore}=history`, metadataOnly: true };
  const endOf = (configMap: JsonObject): number =>
    Date.parse(annotationOf(configMap, ANNOTATIONS.imageJobEnd) ?? "") || 0;
  return (await client.list(CONFIG_MAPS, options))
    .filter((configMap) => labelOf(configMap, LABELS.managedBy) === names.installation)
    .sort((a, b) => endOf(b) - endOf(a))
    .map(nameOf);
}

/** Nothing if it has gone. Throws if it cannot be read. */
export async function readRun(client: KubeClient, names: Names, name: string): Promise<RunRecord | undefined> {
  const configMap = await client.find(CONFIG_MAPS, names.namespace, name);
  const run = unpackRun(stringAt(configMap, "binaryData", KEY));
  if (configMap && !run) throw new Error(`ConfigMap ${names.namespace}/${name} is damaged, or is of a later version`);
  return run;
}

/** Keeps the latest `limit` records, this one among them. */
export async function writeRun(client: KubeClient, names: Names, run: RunRecord, limit: number): Promise<void> {
  const metadata = {
    name: `${names.installation}-history-${run.job}`,
    namespace: names.namespace,
    labels: { ...names.managedLabels, [LABELS.imageStore]: "history" },
    annotations: { [ANNOTATIONS.imageJobEnd]: run.endedAt },
  };
  if (limit > 0)
    await client.apply(CONFIG_MAPS, {
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata,
      binaryData: { [KEY]: packRun(run) },
    });
  for (const name of (await listRuns(client, names)).slice(limit))
    await client.delete(CONFIG_MAPS, names.namespace, name);
}
