// Pod creates through a real API server, beside the floor and beside ValidatingAdmissionPolicy.
import { type JsonObject, objectAt } from "../src/values/json.ts";
import { nameOf } from "../src/values/objects.ts";
import { refusalOf } from "../test/support/admission.ts";
import { target } from "../test/support/api.ts";
import type { ControlPlane } from "../test/support/control-plane.ts";
import { serveKeelson, startCluster } from "../test/support/keelson.ts";
import { waitUntil } from "../test/support/wait.ts";
import {
  ADMISSION_API,
  installAll,
  offlineDenials,
  preparePods,
  registeredWebhook,
  removeAll,
} from "./support/admission.ts";
import { p99Of, throughApiServer, timeOf } from "./support/admission-rounds.ts";
import { untilIdle } from "./support/cluster.ts";
import { type CpuSplit, countCpu, printCpuSplit } from "./support/cpu-split.ts";
import { FLOOR_NAMESPACE, imitate, namespacesSelector, startFloor } from "./support/floor.ts";
import { applyLoad, type Load, type Target } from "./support/load.ts";
import { alternate, costs, faster, type Goal, printPairHeading, printPairs, share } from "./support/rounds.ts";
import { podSecurityPolicies } from "./support/workload.ts";

const ROUNDS = 11;
const ROUND_MS = 2_000;

const CASES: readonly { name: string; dialect: "cel" | "legacy"; args?: string[]; goal: Goal }[] = [
  { name: "CEL", dialect: "cel", goal: share(0.95) },
  { name: "legacy", dialect: "legacy", goal: share(0.95) },
  { name: "legacy, without Events", dialect: "legacy", args: ["--omit-events=PolicyViolation"], goal: share() },
];

/** The same CEL policies, enforced by the API server itself. They cost every request something, so it is a cluster of its own. */
async function enforceNatively(
  plane: ControlPlane,
  pods: readonly JsonObject[],
  denials: readonly boolean[],
): Promise<void> {
  for (const policy of podSecurityPolicies("cel", true)) {
    const {
      matchConstraints = {},
      matchConditions = [],
      variables = [],
      validations = [],
    } = objectAt(policy, "spec") ?? {};
    await plane.api.create({
      ...target(ADMISSION_API, "ValidatingAdmissionPolicy", nameOf(policy)),
      spec: { matchConstraints, matchConditions, variables, validations },
    });
    const spec = { policyName: nameOf(policy), validationActions: ["Deny"] };
    await plane.api.create({ ...target(ADMISSION_API, "ValidatingAdmissionPolicyBinding", nameOf(policy)), spec });
  }
  for (const pod of pods.filter((_, index) => denials[index]))
    await waitUntil("the API server to enforce every policy", () => refusalOf(plane, pod));
}

export async function run(): Promise<void> {
  const [plane, native] = [await startCluster(), await startCluster()];
  try {
    const namespaceSelector = namespacesSelector("NotIn", FLOOR_NAMESPACE, "keelson", "kube-system");
    const data = { webhooks: JSON.stringify({ namespaceSelector }) };
    await plane.api.create({ ...target("v1", "ConfigMap", "keelson", "keelson"), data });
    const { written, filled } = await preparePods(plane);
    const floor = await startFloor(plane);
    let server = await serveKeelson(plane, { roles: "admission" });
    let reports = await serveKeelson(plane, { roles: "reports" });
    const round = async (side: Target): Promise<Load & CpuSplit> => {
      const cpu = countCpu(plane, server.daemon.pid, reports.daemon.pid, floor.pid);
      const load = await applyLoad(side, ROUND_MS);
      for (const { daemon } of [server, reports]) await untilIdle(daemon.pid);
      const { controlPlane, driver } = cpu();
      return { ...load, controlPlane: (controlPlane * 1e6) / load.count, driver: (driver * 1e6) / load.count };
    };
    printPairHeading();
    for (const { name, dialect, args, goal } of CASES) {
      if (args) {
        await Promise.all([server, reports].map(({ daemon }) => daemon.stop()));
        server = await serveKeelson(plane, { roles: "admission", args });
        reports = await serveKeelson(plane, { roles: "reports", args });
      }
      const policies = podSecurityPolicies(dialect, true);
      const denials = await offlineDenials(plane, policies, filled);
      await installAll(plane, policies);
      await imitate(floor, await registeredWebhook(plane, server), filled);
      const own = throughApiServer(plane, "default", written, denials);
      const samples = await alternate([own, throughApiServer(plane, FLOOR_NAMESPACE, written, denials)], ROUNDS, round);
      printPairs(`${name}: a Pod create, beside the floor`, "µs", samples, timeOf, goal);
      printCpuSplit("µs", samples);
      printPairs("the same: p99", "ms", samples, p99Of, costs());
      if (dialect === "cel") {
        await enforceNatively(native, written, denials);
        const beside = await alternate([own, throughApiServer(native, "default", written, denials)], ROUNDS, round);
        printPairs(`${name}: a Pod create, beside ValidatingAdmissionPolicy`, "µs", beside, timeOf, faster());
      }
      await removeAll(plane, policies);
    }
  } finally {
    await Promise.all([plane.stop(), native.stop()]);
  }
}
