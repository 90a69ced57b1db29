// The first and second scan of 10,000 Pods by the reports role, beside the bare API calls that they cannot do without.
import assert from "node:assert/strict";
import { POLICY_REPORTS } from "../src/cluster/reporting/report-types.ts";
import type { KubeClient } from "../src/kube/client.ts";
import { CONFIG_MAPS, EVENTS, PODS } from "../src/kube/resources.ts";
import type { JsonObject } from "../src/values/json.ts";
import type { ControlPlane } from "../test/support/control-plane.ts";
import type { Server } from "../test/support/keelson.ts";
import { createAll, takeAll } from "./support/bare-writes.ts";
import { printTimed, type Timed, timed } from "./support/cpu-split.ts";
import { alternate, costs, printPairHeading, printPairs } from "./support/rounds.ts";
import { firstScan, nthScan, withPods } from "./support/scanning.ts";

const COUNT = 10_000;
const ROUNDS = 3;
const EVERY_EVENT = ["--max-queued-events=1000000"];

async function listPods(client: KubeClient): Promise<void> {
  for await (const page of client.pages(PODS)) assert.ok(page.items.length > 0);
}

async function measureRescans(plane: ControlPlane, client: KubeClient, server: Server): Promise<void> {
  let scans = 1;
  const rescan = async (): Promise<number> => {
    // A change of configuration asks for a full scan.
    await client.patch(CONFIG_MAPS, "keelson", "keelson", { data: { resourceFilters: `[Nothing${scans},*,*]` } });
    const again = await nthScan(server, ++scans);
    assert.deepEqual([again.judged, again.written, again.deleted], [COUNT, 0, 0]);
    return again.seconds;
  };
  const list = async (): Promise<number> => (await timed(plane, process.pid, () => listPods(client))).seconds;
  const samples = await alternate([rescan, list], 5, (work) => work());
  printPairs("a scan of 10,000 Pods that writes nothing, beside listing them", "s", samples, (s) => s, costs(2));
}

async function measure(plane: ControlPlane, client: KubeClient): Promise<void> {
  const { server } = await firstScan(plane, COUNT, EVERY_EVENT);
  printPairHeading();
  await measureRescans(plane, client, server);
  await server.daemon.stop();
  const take = (): Promise<[JsonObject[], JsonObject[]]> =>
    Promise.all([takeAll(plane, client, POLICY_REPORTS.namespaced), takeAll(plane, client, EVENTS)]);
  const [reports, events] = await take();
  const own = async (): Promise<Timed> => {
    const scan = await firstScan(plane, COUNT, EVERY_EVENT);
    await scan.server.daemon.stop();
    return scan;
  };
  const bare = (): Promise<Timed> =>
    timed(plane, process.pid, () =>
      Promise.all([
        listPods(client),
        createAll(client, POLICY_REPORTS.namespaced, reports),
        createAll(client, EVENTS, events),
      ]),
    );
  const samples = await alternate([own, bare], ROUNDS, (work) => work().finally(take), 0);
  printTimed("their first scan, beside listing them and creating its reports and Events", samples, 1.15);
}

export function run(): Promise<void> {
  return withPods(COUNT, measure);
}
