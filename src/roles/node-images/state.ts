import { CONFIG_MAPS } from "../../kube/resources.ts";
import { isObject, type Json, type JsonObject, jsonEquals, objectAt, stringAt, stringsAt } from "../../values/json.ts";
import { nameOf } from "../../values/objects.ts";
import type { NodeImagesDeps } from "./deps.ts";
import { attemptIn, jsonIn } from "./jobs.ts";
import { stateName } from "./names.ts";
import type { Retry, ScheduleState } from "./plan.ts";

type Deps = Pick<NodeImagesDeps, "client" | "names">;

/** One that cannot be read is dropped: its nodes then wait for the next run. */
function retryIn(text: Json | undefined): Retry | undefined {
  const written = jsonIn(String(text));
  const attempt = attemptIn(written);
  if (!isObject(written) || !attempt || typeof written.atMs !== "number") return undefined;
  return {
    ...attempt,
    atMs: written.atMs,
    nodes: stringsAt(written, "nodes"),
    imageList: stringAt(written, "imageList"),
  };
}

export function stateIn({ names }: Deps, configMaps: readonly JsonObject[]): ScheduleState {
  const stored = configMaps.find((each) => nameOf(each) === stateName(names));
  const { since, hasCollected, imageList, collectorRetry, imageListRetry } = objectAt(stored, "data") ?? {};
  return {
    since: Date.parse(String(since)) || undefined,
    hasCollected: hasCollected === "true",
    imageList: imageList ? String(imageList) : undefined,
    collectorRetry: retryIn(collectorRetry),
    imageListRetry: retryIn(imageListRetry),
  };
}

function dataOf(state: ScheduleState): JsonObject {
  const { since, hasCollected = false, imageList = "", collectorRetry, imageListRetry } = state;
  return {
    since: since === undefined ? "" : new Date(since).toISOString(),
    hasCollected: String(hasCollected),
    imageList,
    collectorRetry: collectorRetry ? JSON.stringify(collectorRetry) : "",
    imageListRetry: imageListRetry ? JSON.stringify(imageListRetry) : "",
  };
}

/** Writes only if something changes. Gives the new state. */
export async function changeState(
  { client, names }: Deps,
  before: ScheduleState,
  change: ScheduleState,
): Promise<ScheduleState> {
  const state = { ...before, ...change };
  const metadata = { name: stateName(names), namespace: names.namespace, labels: names.managedLabels };
  if (!jsonEquals(dataOf(state), dataOf(before)))
    await client.apply(CONFIG_MAPS, { apiVersion: "v1", kind: "ConfigMap", metadata, data: dataOf(state) });
  return state;
}
