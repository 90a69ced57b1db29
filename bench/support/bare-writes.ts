// A floor writes what Keelson wrote, Events included, and asks for the shortest replies.
import type { KubeClient } from "../../src/kube/client.ts";
import { forEachConcurrently } from "../../src/support/concurrently.ts";
import { type ApiResource, formatApiVersion } from "../../src/values/api-version.ts";
import { type JsonObject, objectAt } from "../../src/values/json.ts";
import { namespaceOf } from "../../src/values/objects.ts";
import type { ControlPlane } from "../../test/support/control-plane.ts";

export const WRITERS = 16;

/** Deletes all of a type, and gives what can be created again. */
export async function takeAll(plane: ControlPlane, client: KubeClient, type: ApiResource): Promise<JsonObject[]> {
  const stored = await client.list(type);
  for (const namespace of new Set(stored.map(namespaceOf)))
    await plane.api.call("DELETE", `/apis/${formatApiVersion(type)}/namespaces/${namespace}/${type.resource}`);
  return stored.map((object) => {
    const { name = "", namespace = "", labels = {}, ownerReferences = [] } = objectAt(object, "metadata") ?? {};
    return { ...object, metadata: { name, namespace, labels, ownerReferences } };
  });
}

export function createAll(client: KubeClient, type: ApiResource, objects: readonly JsonObject[]): Promise<void> {
  return forEachConcurrently(objects, WRITERS, (object) => client.create(type, object, { metadataOnly: true }));
}
