// Admission in this build beside another one.
import type { JsonObject } from "../../src/values/json.ts";
import type { ControlPlane } from "../../test/support/control-plane.ts";
import { KEELSON, type Server, serveKeelson, startCluster } from "../../test/support/keelson.ts";
import { installAll, offlineDenials, preparePods, registeredWebhook, removeAll } from "./admission.ts";
import { costedRound, cpuOf, p99Of, straight, throughApiServer, timeOf } from "./admission-rounds.ts";
import { memoryMb } from "./cluster.ts";
import { applyLoad } from "./load.ts";
import { alternate, type Comparison, type Pair, printPairHeading, printPairs } from "./rounds.ts";
import { podSecurityPolicies } from "./workload.ts";

/** One build's admission role, on a cluster of its own. */
interface Contender {
  readonly plane: ControlPlane;
  readonly server: Server;
  readonly written: readonly JsonObject[];
  readonly filled: readonly JsonObject[];
}

async function compareDialect(builds: Pair<Contender>, dialect: "legacy" | "cel", quick: boolean): Promise<void> {
  const [rounds, roundMs] = quick ? [1, 200] : [15, 2_000];
  const name = dialect === "cel" ? "CEL" : dialect;
  const policies = podSecurityPolicies(dialect, true);
  // Every reply of both builds is held to these, so neither can be faster by judging less.
  const denials = await offlineDenials(builds[0].plane, policies, builds[0].filled);
  for (const { plane } of builds) await installAll(plane, policies);

  const reviews = await alternate(builds, rounds, async ({ plane, server, filled }) =>
    costedRound(straight(await registeredWebhook(plane, server), filled, denials), roundMs),
  );
  printPairs(`${name}: an AdmissionReview over TLS, time`, "µs", reviews, timeOf);
  printPairs("the same: the server's CPU time", "µs", reviews, cpuOf);
  printPairs("the same: p99", "ms", reviews, p99Of);

  const creates = await alternate(builds, rounds, ({ plane, written }) =>
    applyLoad(throughApiServer(plane, "default", written, denials), roundMs),
  );
  printPairs(`${name}: a Pod create, time`, "µs", creates, timeOf);
  printPairs(`${name}: peak memory`, "MB", [builds], ({ server }) => memoryMb(server.daemon.pid, "VmHWM"));
  for (const { plane } of builds) await removeAll(plane, policies);
}

/** On one cluster, each build would write over the other's policy status. */
export async function compareBuilds({ against, quick }: Comparison): Promise<void> {
  const planes: ControlPlane[] = [];
  const start = async (binary: string): Promise<Contender> => {
    const plane = await startCluster();
    planes.push(plane);
    return { plane, ...(await preparePods(plane)), server: await serveKeelson(plane, { roles: "admission", binary }) };
  };
  try {
    const builds = [await start(KEELSON), await start(against)] as const;
    printPairHeading("the other build");
    await compareDialect(builds, "cel", quick);
    await compareDialect(builds, "legacy", quick);
  } finally {
    for (const plane of planes) await plane.stop();
  }
}
