// Ten minutes of real requests at full load, with reports on, while policies change every second. SOAK_SECONDS sets another length.
import { setTimeout as pause } from "node:timers/promises";
import { type JsonObject, objectAt } from "../src/values/json.ts";
import { legacyPolicy } from "../test/support/admission.ts";
import { serveKeelson, startCluster } from "../test/support/keelson.ts";
import { installAll, offlineDenials, preparePods, registeredWebhook } from "./support/admission.ts";
import { reviewsOf } from "./support/admission-rounds.ts";
import { counterOf, droppedEvents, median, memoryMb, printHeading, printRow } from "./support/cluster.ts";
import { applyLoad } from "./support/load.ts";
import { podSecurityPolicies } from "./support/workload.ts";

const SLICE_MS = 5_000;

export async function run(): Promise<void> {
  const durationMs = Number(process.env.SOAK_SECONDS ?? 600) * 1000;
  const plane = await startCluster();
  try {
    const { filled } = await preparePods(plane);
    const policies = podSecurityPolicies("legacy", true);
    const denials = await offlineDenials(plane, policies, filled);
    const server = await serveKeelson(plane, { roles: "admission" });
    const reports = await serveKeelson(plane, { roles: "reports" });
    await installAll(plane, policies);
    const webhook = await registeredWebhook(plane, server);

    const endMs = Date.now() + durationMs;
    let changes = 0;
    // No change alters a verdict: a policy in use is recompiled, and one that no Pod fails comes and goes.
    // No scan runs that one, so its results go through the channel to the reports role.
    const passing = (i: number): JsonObject =>
      legacyPolicy(
        `passing-${i}`,
        "Pod",
        { validate: { failureAction: "Enforce", pattern: { metadata: { name: "pod-*" } } } },
        { background: false },
      );
    const changing = (async () => {
      for (; Date.now() < endMs; changes++) {
        const second = pause(1000);
        const policy = policies[changes % policies.length] ?? {};
        await plane.api.apply({
          ...policy,
          metadata: { ...objectAt(policy, "metadata"), labels: { change: String(changes) } },
        });
        await plane.api.create(passing(changes));
        await plane.api.delete(passing(changes - 1));
        await second;
      }
    })();

    let [requests, wrong, failed] = [0, 0, 0];
    const roles = Object.entries({ admission: server, reports }).map(([role, { daemon }]) => ({
      role,
      pid: daemon.pid,
      samplesMb: [] as number[],
    }));
    const load = {
      ...webhook,
      ...reviewsOf(webhook.path, filled, true),
      onReply(index: number, status: number, body: Buffer): void {
        if (status !== 200) failed++;
        else if (body.includes('"allowed":false') !== denials[index]) wrong++;
      },
    };
    while (Date.now() < endMs) {
      requests += (await applyLoad(load, SLICE_MS)).count;
      for (const { pid, samplesMb } of roles) samplesMb.push(memoryMb(pid, "VmRSS"));
    }
    await changing;

    printHeading();
    printRow(
      `${requests} requests in ${durationMs / 1000} s, through ${changes} rounds of changes`,
      `${wrong} wrong, ${failed} failed`,
      "none",
      wrong + failed === 0,
    );
    const NOTICES = "keelson_report_notices_dropped_total";
    const dropped = [await droppedEvents(server), await counterOf(server, NOTICES), await counterOf(reports, NOTICES)];
    console.log(`| dropped: Events, results by admission, and results by reports | ${dropped.join(", ")} | | |`);
    for (const { role, samplesMb } of roles) {
      const fifth = Math.ceil(samplesMb.length / 5);
      const [early, late] = [median(samplesMb.slice(fifth, 2 * fifth)), median(samplesMb.slice(-fifth))];
      printRow(
        `${role}'s memory in the second fifth and in the last`,
        `${early.toFixed(0)} MB and ${late.toFixed(0)} MB`,
        "within 10%",
        late <= early * 1.1,
      );
    }
  } finally {
    await plane.stop();
  }
}
