// A cleanup policy deletes 5,000 of 10,000 ConfigMaps, beside a bare list, the same deletes and the same Events.
import assert from "node:assert/strict";
import { connect, type KubeClient } from "../src/kube/client.ts";
import { CONFIG_MAPS, EVENTS } from "../src/kube/resources.ts";
import { forEachConcurrently } from "../src/support/concurrently.ts";
import { type JsonObject, objectsAt } from "../src/values/json.ts";
import { labelOf, nameOf, resourceVersionOf, uidOf } from "../src/values/objects.ts";
import { target } from "../test/support/api.ts";
import type { ControlPlane } from "../test/support/control-plane.ts";
import { type Server, serveKeelson, startCluster } from "../test/support/keelson.ts";
import { waitUntil } from "../test/support/wait.ts";

import { createAll, takeAll, WRITERS } from "./support/bare-writes.ts";
import { createsBy } from "./support/cluster.ts";
import { printTimed, type Timed, timed } from "./support/cpu-split.ts";
import { alternate, printPairHeading } from "./support/rounds.ts";

const COUNT = 10_000;
const ROUNDS = 5;
const NAMESPACE = "default";

function fill(client: KubeClient, age: "old" | "new"): Promise<void> {
  return forEachConcurrently(Array(COUNT / 2).keys(), WRITERS, (index) => {
    const metadata = { namespace: NAMESPACE, name: `map-${index}-${age}`, labels: { age } };
    return client.create(CONFIG_MAPS, { ...target("v1", "ConfigMap"), metadata, data: { text: "x".repeat(200) } });
  });
}

async function cleanBare(client: KubeClient, events: readonly JsonObject[]): Promise<void> {
  const old = (await client.list(CONFIG_MAPS, { namespace: NAMESPACE })).filter(
    (object) => labelOf(object, "age") === "old",
  );
  await forEachConcurrently(old, WRITERS, (object) =>
    client.delete(CONFIG_MAPS, NAMESPACE, nameOf(object), {
      uid: uidOf(object),
      resourceVersion: resourceVersionOf(object),
      metadataOnly: true,
    }),
  );
  await createAll(client, EVENTS, events);
}

/** From the moment that a run falls due to its last Event. */
async function timeRun(plane: ControlPlane, server: Server, name: string): Promise<Timed> {
  const { api } = plane;
  const conditions = { all: [{ key: "{{ target.metadata.labels.age }}", operator: "Equals", value: "old" }] };
  const spec = { schedule: "@every 24h", match: { any: [{ resources: { kinds: ["ConfigMap"] } }] }, conditions };
  const policy = await api.create({ ...target("kyverno.io/v2", "CleanupPolicy", name, NAMESPACE), spec });
  const condition = async (type: string): Promise<JsonObject | undefined> =>
    objectsAt(await api.get(policy), "status", "conditions").find((each) => each.type === type);
  await waitUntil("readiness", () => condition("Ready"));
  const hasAllEvents = async (): Promise<boolean> => {
    const { metadata } = await api.call("GET", `/api/v1/namespaces/${NAMESPACE}/events?limit=1`);
    return Number((metadata as JsonObject).remainingItemCount) + 1 >= COUNT / 2;
  };
  const before = await createsBy(server);
  const took = await timed(plane, server.daemon.pid, async () => {
    await api.patch(policy, { status: { lastExecutionTime: "2020-01-01T00:00:00Z" } }, { subresource: "status" });
    // Asking the API server would add to its work.
    await waitUntil("the last Event", async () => (await createsBy(server)) - before >= COUNT / 2, {
      timeoutMs: 600_000,
      intervalMs: 100,
    });
    await waitUntil("an Event for each deletion", hasAllEvents);
  });
  assert.equal((await condition("LastRun"))?.message, `deleted ${COUNT / 2} of ${COUNT} objects`);
  await api.delete(policy);
  return took;
}

export async function run(): Promise<void> {
  const plane = await startCluster();
  const client = connect({ kubeconfig: plane.kubeconfig });
  try {
    const server = await serveKeelson(plane, { roles: "cleanup" });
    await fill(client, "new");
    let [runs, events]: [number, JsonObject[]] = [0, []];
    const own = (): Promise<Timed> => timeRun(plane, server, `round-${runs++}`);
    const bare = (): Promise<Timed> => timed(plane, process.pid, () => cleanBare(client, events));
    const round = async (work: () => Promise<Timed>): Promise<Timed> => {
      await fill(client, "old");
      const took = await work();
      events = await takeAll(plane, client, EVENTS);
      return took;
    };
    await round(own);
    const samples = await alternate([own, bare], ROUNDS, round, 0);
    printPairHeading();
    printTimed("cleanup of 5,000 of 10,000 ConfigMaps, with its Events", samples, 1.15);
  } finally {
    client.close();
    await plane.stop();
  }
}
