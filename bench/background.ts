// A source Secret that is cloned into 2,000 namespaces changes: the time until every copy has, beside the bare updates.
import assert from "node:assert/strict";
import { connect, type KubeClient } from "../src/kube/client.ts";
import { NAMESPACES, SECRETS } from "../src/kube/resources.ts";
import { forEachConcurrently } from "../src/support/concurrently.ts";
import { type JsonObject, objectAt, stringAt } from "../src/values/json.ts";
import { withoutManagedFields } from "../src/values/objects.ts";
import { legacyPolicy } from "../test/support/admission.ts";
import type { ControlPlane } from "../test/support/control-plane.ts";
import { type Server, serveKeelson, startCluster } from "../test/support/keelson.ts";
import { waitUntil } from "../test/support/wait.ts";
import { WRITERS } from "./support/bare-writes.ts";
import { counterOf } from "./support/cluster.ts";
import { printTimed, type Timed, timed } from "./support/cpu-split.ts";
import { alternate, printPairHeading } from "./support/rounds.ts";

const COPIES = 2_000;
const ROUNDS = 7;

function dataOf(text: string): JsonObject {
  return { token: Buffer.from(text.repeat(100)).toString("base64") };
}

async function untilWritten(server: Server, count: number): Promise<void> {
  const written = (): Promise<number> => counterOf(server, 'keelson_background_writes_total{action="generated"}');
  await waitUntil(`${count} writes`, async () => (await written()) === count, {
    timeoutMs: 600_000,
    intervalMs: 50,
  });
}

function copies(client: KubeClient, name: string): Promise<JsonObject[]> {
  return client.list(SECRETS, { fieldSelector: `metadata.name=${name},metadata.namespace!=default` });
}

/** A copy with all its labels and annotations, but for a prefix that keeps Keelson from watching it. */
function twinOf(copy: JsonObject): JsonObject {
  const { namespace = "", labels, annotations = {} } = objectAt(copy, "metadata") ?? {};
  const renamed: JsonObject = JSON.parse(
    JSON.stringify(labels).replaceAll("generate.kyverno.io/", "generate.example.io/"),
  );
  return { metadata: { namespace, name: "twin", labels: renamed, annotations }, data: dataOf("first") };
}

async function updateTwins(plane: ControlPlane, client: KubeClient, data: JsonObject): Promise<Timed> {
  const stored = (await copies(client, "twin")).map(withoutManagedFields);
  return timed(plane, process.pid, () =>
    forEachConcurrently(stored, WRITERS, (secret) =>
      client.update(SECRETS, { ...secret, data }, { metadataOnly: true }),
    ),
  );
}

export async function run(): Promise<void> {
  const plane = await startCluster();
  const client = connect({ kubeconfig: plane.kubeconfig });
  try {
    await forEachConcurrently(
      Array.from({ length: COPIES }, (_, i) => `team-${i}`),
      WRITERS,
      (name) => client.create(NAMESPACES, { metadata: { name } }),
    );
    await client.create(SECRETS, { metadata: { namespace: "default", name: "pull" }, data: dataOf("first") });
    const generate = {
      ...{ apiVersion: "v1", kind: "Secret", name: "pull", namespace: "{{ request.object.metadata.name }}" },
      ...{ synchronize: true, generateExisting: true, clone: { namespace: "default", name: "pull" } },
    };
    await plane.api.create(
      legacyPolicy("clone", "", {
        match: { any: [{ resources: { kinds: ["Namespace"], names: ["team-*"] } }] },
        generate,
      }),
    );
    const server = await serveKeelson(plane, { roles: "background" });
    await untilWritten(server, COPIES);

    await forEachConcurrently(await copies(client, "pull"), WRITERS, (copy) => client.create(SECRETS, twinOf(copy)));

    let [changes, followed] = [0, 1];
    const bare = (): Promise<Timed> => updateTwins(plane, client, dataOf(`round ${++changes}`));
    const own = async (): Promise<Timed> => {
      const data = dataOf(`round ${++changes}`);
      const took = await timed(plane, server.daemon.pid, async () => {
        await client.patch(SECRETS, "default", "pull", { data });
        await untilWritten(server, COPIES * ++followed);
      });
      const current = (await copies(client, "pull")).filter((copy) => stringAt(copy, "data", "token") === data.token);
      assert.equal(current.length, COPIES);
      return took;
    };
    const samples = await alternate([own, bare], ROUNDS, (work) => work());
    printPairHeading();
    printTimed("2,000 copies follow their source, beside updates of the same objects", samples, 1.15);
  } finally {
    client.close();
    await plane.stop();
  }
}
