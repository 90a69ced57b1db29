import type { ApiResource } from "../values/api-version.ts";
import { field, isObject, type Json, type JsonObject, jsonEquals } from "../values/json.ts";
import { nameOf, namespaceOf, resourceVersionOf } from "../values/objects.ts";
import type { KubeClient } from "./client.ts";
import { isConflict, isObjectMissing } from "./errors.ts";

/** The JSON merge patch that turns one value into another. */
export function mergePatch(before: Json | undefined, after: Json): Json {
  if (!isObject(before) || !isObject(after)) return after;
  const removed = Object.keys(before)
    .filter((key) => field(after, key) === undefined)
    .map((key) => [key, null]);
  const changed = Object.entries(after).filter(([key, value]) => !jsonEquals(field(before, key), value));
  return Object.fromEntries([
    ...removed,
    ...changed.map(([key, value]) => [key, mergePatch(field(before, key), value)]),
  ]);
}

/** Sets some fields of an object's status and leaves the others. Writes nothing if they are already so, or it is gone. */
export async function patchStatus(
  client: KubeClient,
  type: ApiResource,
  object: JsonObject,
  fields: JsonObject,
): Promise<void> {
  const status = { ...(isObject(object.status) ? object.status : {}), ...fields };
  if (jsonEquals(object.status, status)) return;
  const patch = { metadata: { resourceVersion: resourceVersionOf(object) }, status: mergePatch(object.status, status) };
  try {
    await client.patch(type, namespaceOf(object), nameOf(object), patch, { subResource: "status" });
  } catch (error) {
    if (!isObjectMissing(error)) throw error;
  }
}

/** As `patchStatus`, but gives up quietly on a conflict: the watch that tells of the change brings the caller back. */
export async function writeStatus(
  client: KubeClient,
  type: ApiResource,
  object: JsonObject,
  fields: JsonObject,
): Promise<void> {
  try {
    await patchStatus(client, type, object, fields);
  } catch (error) {
    if (!isConflict(error)) throw error;
  }
}
