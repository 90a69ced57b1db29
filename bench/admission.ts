// The cost of an AdmissionReview, beside a webhook that gives the same replies and judges nothing.
import assert from "node:assert/strict";
import { type JsonObject, objectAt, objectsAt } from "../src/values/json.ts";
import { refusalOf } from "../test/support/admission.ts";
import type { ControlPlane } from "../test/support/control-plane.ts";
import { type Server, serveKeelson, startCluster } from "../test/support/keelson.ts";
import {
  installAll,
  offlineDenials,
  preparePods,
  registeredWebhook,
  removeAll,
  type Webhook,
} from "./support/admission.ts";
import { costedRound, cpuOf, p99Of, type Round, straight } from "./support/admission-rounds.ts";
import { counterOf, createsBy, droppedEvents, memoryMb, untilIdle } from "./support/cluster.ts";
import { imitate, startFloor } from "./support/floor.ts";
import { applyLoad, type Target } from "./support/load.ts";
import { everydayMutations, libraryPolicies, unrelatedPolicies } from "./support/policies.ts";
import { alternate, costs, type Pair, printPairHeading, printPairs, share } from "./support/rounds.ts";
import { podSecurityPolicies } from "./support/workload.ts";

export { compareBuilds } from "./support/admission-builds.ts";

const ROUNDS = 9;
const ROUND_MS = 1_500;
const LARGE_BYTES = 1_000_000;

/** A cluster with an admission role, and the Pods that it is asked about. */
interface Stage {
  readonly plane: ControlPlane;
  readonly server: Server;
  readonly pods: readonly JsonObject[];
}

async function startStage(): Promise<Stage> {
  const plane = await startCluster();
  const { filled: pods } = await preparePods(plane);
  return { plane, pods, server: await serveKeelson(plane, { roles: "admission" }) };
}

function rounds(targets: Pair<Webhook & Target>): Promise<Pair<Round>[]> {
  return alternate(targets, ROUNDS, (target) => costedRound(target, ROUND_MS), 2);
}

function reviews(
  sides: Pair<Webhook>,
  pods: readonly JsonObject[],
  denials: readonly boolean[],
  isReal = false,
): Promise<Pair<Round>[]> {
  return rounds([straight(sides[0], pods, denials, isReal), straight(sides[1], pods, denials, isReal)]);
}

const batching = (floor: Webhook): Webhook => ({ ...floor, path: "/batched" });

/** Batches would help any webhook, so each target's row is followed by one in which both sides have them. */
async function besideBatches(...sides: Pair<Webhook & Target>): Promise<void> {
  printPairs("the same, beside a floor that batches", "µs", await rounds(sides), cpuOf, share());
}

/** It has its size from environment variables, which must be parsed and which no policy reads. */
function enlarged(pod: JsonObject): JsonObject {
  const [first, ...others] = objectsAt(pod, "spec", "containers");
  const env = Array.from({ length: LARGE_BYTES / 100 }, (_, i) => ({ name: `SETTING_${i}`, value: "x".repeat(66) }));
  return { ...pod, spec: { ...objectAt(pod, "spec"), containers: [{ ...first, env }, ...others] } };
}

async function measureBesideLarge(
  own: Webhook,
  pods: readonly JsonObject[],
  denials: readonly boolean[],
): Promise<void> {
  const small = straight(own, pods, denials);
  const large = { ...straight(own, pods.slice(0, 1).map(enlarged), denials), clients: 1 };
  const samples = await alternate([[small, large], [small]], ROUNDS, async (targets) => {
    const [load] = await Promise.all(targets.map((target) => applyLoad(target, ROUND_MS)));
    assert.ok(load);
    return load;
  });
  printPairs("p99 while one client sends 1 MB objects, beside p99 alone", "ms", samples, p99Of, costs(3));
}

async function measureDialect(
  { plane, server, pods }: Stage,
  floor: Webhook,
  dialect: "legacy" | "cel",
): Promise<void> {
  const name = dialect === "cel" ? "CEL" : dialect;
  const policies = podSecurityPolicies(dialect, true);
  const denials = await offlineDenials(plane, policies, pods);
  await installAll(plane, policies);
  const own = await registeredWebhook(plane, server);
  await imitate(floor, own, pods);
  printPairs(`${name}: CPU for a dry run`, "µs", await reviews([own, floor], pods, denials), cpuOf, share(0.75));
  await besideBatches(straight(own, pods, denials), straight(batching(floor), pods, denials));
  const alone = (webhook: Webhook): Webhook & Target => ({ ...straight(webhook, pods, denials), clients: 1 });
  printPairs(
    "the same, beside the plain floor, with one client",
    "µs",
    await rounds([alone(own), alone(floor)]),
    cpuOf,
    share(),
  );
  const reports = await serveKeelson(plane, { roles: "reports" });
  await untilIdle(reports.daemon.pid);
  const [droppedBefore, createdBefore] = [await droppedEvents(server), await createsBy(server)];
  const real = await reviews([own, floor], pods, denials, true);
  const [dropped, created] = [(await droppedEvents(server)) - droppedBefore, (await createsBy(server)) - createdBefore];
  assert.ok(created > 0, "real requests give Events");
  const lost = Math.round((100 * dropped) / (dropped + created));
  printPairs(`${name}: CPU for a real request (${lost}% of new Events dropped)`, "µs", real, cpuOf, share(0.65));
  await besideBatches(straight(own, pods, denials, true), straight(batching(floor), pods, denials, true));
  await reports.daemon.stop();
  const peaks = [[own, floor] as const];
  printPairs(`${name}: peak memory so far`, "MB", peaks, ({ pid }) => memoryMb(pid, "VmHWM"));
  if (dialect === "legacy") await measureBesideLarge(own, pods, denials);
  await removeAll(plane, policies);
}

async function measureMutation({ plane, server, pods }: Stage, floor: Webhook): Promise<void> {
  const policies = everydayMutations();
  await installAll(plane, policies);
  const own = await registeredWebhook(plane, server, "Mutating");
  const mutated = JSON.stringify(await plane.api.create(pods[0] ?? {}, { dryRun: "All" }));
  for (const sign of ['"team":', '"name":"registry"', '"imagePullPolicy":"Always"', "example.com/spot", "mirror."])
    assert.ok(mutated.includes(sign), `a mutated Pod has ${sign}`);
  await imitate(floor, own, pods);
  const onReply = (_index: number, _status: number, body: Buffer): void => assert.ok(body.includes('"patch":'));
  const patching = (side: Webhook): Webhook & Target => ({ ...straight(side, pods, []), onReply });
  const samples = await rounds([patching(own), patching(floor)]);
  printPairs("CPU for a review that five rules mutate", "µs", samples, cpuOf, share(0.65));
  await besideBatches(patching(own), patching(batching(floor)));
  await removeAll(plane, policies);
}

/** Beside a second cluster, which has Pod Security alone. */
async function measureCrowds(crowded: Stage): Promise<void> {
  const plain = await startStage();
  try {
    const { plane, server, pods } = crowded;
    const policies = podSecurityPolicies("legacy", true);
    const denials = await offlineDenials(plane, policies, pods);
    for (const stage of [crowded, plain]) await installAll(stage.plane, policies);
    const sides = [await registeredWebhook(plane, server), await registeredWebhook(plain.plane, plain.server)] as const;
    // A denial would spare Keelson the policies that only audit.
    const admitted = pods.filter((_, index) => !denials[index]);
    const library: JsonObject[] = [];
    for (const policy of libraryPolicies(policies)) if ((await refusalOf(plane, policy)) === "") library.push(policy);
    for (const [what, more, most] of [
      ["policies that do not match", unrelatedPolicies(1_000), 1.1],
      ["of the library's", library, 3],
    ] as const) {
      await installAll(plane, more);
      await untilIdle(server.daemon.pid);
      const samples = await reviews(
        sides,
        admitted,
        admitted.map(() => false),
      );
      assert.equal(await counterOf(server, "keelson_audits_dropped_total"), 0);
      printPairs(`CPU with ${more.length} more ${what}, beside Pod Security alone`, "µs", samples, cpuOf, costs(most));
      if (more !== library)
        await plane.kubectl(["delete", "clusterpolicies", "--selector", "bench=unrelated", "--wait=false"]);
    }
  } finally {
    await plain.plane.stop();
  }
}

export async function run(): Promise<void> {
  const stage = await startStage();
  try {
    const floor = await startFloor(stage.plane);
    printPairHeading();
    await measureDialect(stage, floor, "cel");
    await measureDialect(stage, floor, "legacy");
    await measureMutation(stage, floor);
    await measureCrowds(stage);
  } finally {
    await stage.plane.stop();
  }
}
