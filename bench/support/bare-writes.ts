// A floor writes what Keelson wrote, Events included, and asks for the shortest replies.

import assert from "node:assert/strict";
import type { KubeClient } from "../../src/kube/client.ts";
import { EVENTS } from "../../src/kube/resources.ts";
import { forEachConcurrently } from "../../src/support/concurrently.ts";
import { type ApiResource, formatApiVersion } from "../../src/values/api-version.ts";
import { type JsonObject, objectAt, objectsAt, stringAt } from "../../src/values/json.ts";
import { parseJson } from "../../src/values/json-text.ts";
import type { ControlPlane } from "../../test/support/control-plane.ts";
import { waitUntil } from "../../test/support/wait.ts";

export const WRITERS = 16;

/** Deletes all of a type, and gives what can be created again. */
export async function takeAll(plane: ControlPlane, client: KubeClient, type: ApiResource): Promise<JsonObject[]> {
  const stored = await client.list(type);
  // The API server would delete them one at a time, which takes longer than the work that is measured.
  const prefix = `/registry/${type === EVENTS ? "" : `${type.group}/`}${type.resource}`;
  const [key, end] = ["/", "0"].map((last) => Buffer.from(prefix + last).toString("base64"));
  const body = JSON.stringify({ key, range_end: end });
  const reply = await fetch(`${plane.etcdUrl}/v3/kv/deleterange`, { method: "POST", body });
  assert.equal(Number(stringAt(parseJson(await reply.text()), "deleted") ?? 0), stored.length);
  // At version 0, a list comes from the API server's cache.
  const path = `/apis/${formatApiVersion(type)}/${type.resource}?resourceVersion=0`;
  await waitUntil("an empty cache", async () => objectsAt(await plane.api.call("GET", path), "items").length === 0, {
    intervalMs: 2_000,
  });
  return stored.map((object) => {
    const { name = "", namespace = "", labels = {}, ownerReferences = [] } = objectAt(object, "metadata") ?? {};
    return { ...object, metadata: { name, namespace, labels, ownerReferences } };
  });
}

export function createAll(client: KubeClient, type: ApiResource, objects: readonly JsonObject[]): Promise<void> {
  return forEachConcurrently(objects, WRITERS, (object) => client.create(type, object, { metadataOnly: true }));
}
