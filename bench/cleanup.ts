// A cleanup policy deletes 5,000 of 10,000 ConfigMaps, beside a bare list, the same deletes and the same Events.
import { connect, type KubeClient } from "../src/kube/client.ts";
import { CONFIG_MAPS, EVENTS } from "../src/kube/resources.ts";
import { forEachConcurrently } from "../src/support/concurrently.ts";
import { type JsonObject, objectsAt } from "../src/values/json.ts";
import { labelOf, nameOf, resourceVersionOf, uidOf } from "../src/values/objects.ts";
import { target } from "../test/support/api.ts";
import type { ControlPlane } from "../test/support/control-plane.ts";
import { serveKeelson, startCluster } from "../test/support/keelson.ts";
import { waitUntil } from "../test/support/wait.ts";

import { createAll, takeAll, WRITERS } from "./support/bare-writes.ts";
import { alternate, costs, printPairHeading, printPairs } from "./support/rounds.ts";

const COUNT = 10_000;
const ROUNDS = 3;
const NAMESPACE = "default";

function fill(client: KubeClient, age: "old" | "new"): Promise<void> {
  return forEachConcurrently(Array(COUNT / 2).keys(), WRITERS, (index) => {
    const metadata = { namespace: NAMESPACE, name: `map-${index}-${age}`, labels: { age } };
    return client.create(CONFIG_MAPS, { ...target("v1", "ConfigMap"), metadata, data: { text: "x".repeat(200) } });
  });
}

async function bareMs(client: KubeClient, events: readonly JsonObject[]): Promise<number> {
  const startedMs = performance.now();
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
  return performance.now() - startedMs;
}

/** From the moment that a run falls due to its last Event. */
async function keelsonMs({ api }: ControlPlane, name: string): Promise<number> {
  const conditions = { all: [{ key: "{{ target.metadata.labels.age }}", operator: "Equals", value: "old" }] };
  const spec = { schedule: "@every 24h", match: { any: [{ resources: { kinds: ["ConfigMap"] } }] }, conditions };
  const policy = await api.create({ ...target("kyverno.io/v2", "CleanupPolicy", name, NAMESPACE), spec });
  const condition = async (type: string): Promise<JsonObject | undefined> =>
    objectsAt(await api.get(policy), "status", "conditions").find((each) => each.type === type);
  await waitUntil("readiness", () => condition("Ready"));
  const startedMs = performance.now();
  await api.patch(policy, { status: { lastExecutionTime: "2020-01-01T00:00:00Z" } }, { subresource: "status" });
  const { message } = await waitUntil("the run", () => condition("LastRun"), { timeoutMs: 600_000 });
  if (message !== `deleted ${COUNT / 2} of ${COUNT} objects`) throw new Error(`unexpected run: ${message}`);
  const path = `/api/v1/namespaces/${NAMESPACE}/events`;
  const hasAllEvents = async (): Promise<boolean> => {
    const { metadata } = await api.call("GET", `${path}?limit=1`);
    return Number((metadata as JsonObject).remainingItemCount) + 1 >= COUNT / 2;
  };
  await waitUntil("an Event for each deletion", hasAllEvents, { timeoutMs: 600_000, intervalMs: 250 });
  const tookMs = performance.now() - startedMs;
  await api.delete(policy);
  return tookMs;
}

export async function run(): Promise<void> {
  const plane = await startCluster();
  const client = connect({ kubeconfig: plane.kubeconfig });
  try {
    await serveKeelson(plane, { roles: "cleanup" });
    await fill(client, "new");
    let [runs, events]: [number, JsonObject[]] = [0, []];
    const own = (): Promise<number> => keelsonMs(plane, `round-${runs++}`);
    const round = async (work: () => Promise<number>): Promise<number> => {
      await fill(client, "old");
      const tookMs = await work();
      events = await takeAll(plane, client, EVENTS);
      return tookMs;
    };
    await round(own);
    const samples = await alternate([own, () => bareMs(client, events)], ROUNDS, round, 0);
    printPairHeading();
    printPairs("cleanup of 5,000 of 10,000 ConfigMaps, with its Events", "s", samples, (ms) => ms / 1000, costs(1.15));
  } finally {
    client.close();
    await plane.stop();
  }
}
