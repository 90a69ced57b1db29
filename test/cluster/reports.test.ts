import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { forEachConcurrently } from "../../src/support/concurrently.ts";
import {
  celPolicy,
  configMap,
  installPolicies,
  legacyPolicy,
  pod,
  refusalOf,
  requireLabel,
} from "../support/admission.ts";
import { target } from "../support/api.ts";
import type { ControlPlane } from "../support/control-plane.ts";
import { runKeelson, type Server, serveKeelson, spawnKeelson, startCluster } from "../support/keelson.ts";
import { JOB_SUCCESS_CONDITIONS } from "../support/programs.ts";
import { waitUntil } from "../support/wait.ts";

const REPORTS = target("wgpolicyk8s.io/v1alpha2", "PolicyReport");
const JOBS = target("batch/v1", "Job", undefined, "keelson");
const NAMESPACES = ["a", "b", "c", "d", "e", "f", "g", "h"];

let plane: ControlPlane;
let admission: Server;
let reporter: Server | undefined;

const eventually = (probe) => expect.poll(probe, { timeout: 30_000, interval: 100 });
const reports = () => plane.api.list(REPORTS);
const versions = async () => (await reports()).map(({ metadata }) => `${metadata.name} ${metadata.resourceVersion}`);
const audit = (name, label, spec = {}) => legacyPolicy(name, "Pod", requireLabel(label, "Audit"), spec);

async function startReporter(...args) {
  reporter = await serveKeelson(plane, {
    roles: "reports",
    args: ["--leader-election-retry-period", "500ms", ...args],
  });
  return reporter;
}

/** Each resource's results, as `policy/rule=result`. Checks on the way that every summary adds up. */
async function results() {
  const entries = (await reports()).map(({ scope, results: found, summary, metadata }) => {
    for (const [status, count] of Object.entries(summary))
      expect(found.filter(({ result }) => result === status)).toHaveLength(count);
    expect(metadata.ownerReferences).toEqual([
      { apiVersion: scope.apiVersion, kind: scope.kind, name: scope.name, uid: metadata.name },
    ]);
    return [
      `${scope.namespace}/${scope.name}`,
      found.map(({ policy, rule = "", result }) => `${policy}/${rule}=${result}`).join(" "),
    ];
  });
  return Object.fromEntries(entries);
}

beforeAll(async () => {
  plane = await startCluster();
  for (const name of NAMESPACES) await plane.api.create(target("v1", "Namespace", name));
  admission = await serveKeelson(plane, { roles: "admission" });
});

afterEach(async () => {
  await reporter?.daemon.stop();
  await plane.kubectl(["delete", "clusterpolicies,validatingpolicies", "--all"]);
  await plane.api.delete(configMap("keelson", "keelson"));
  for (const namespace of NAMESPACES) {
    await plane.api.call("DELETE", `/api/v1/namespaces/${namespace}/pods`);
    await plane.api.call("DELETE", `/apis/wgpolicyk8s.io/v1alpha2/namespaces/${namespace}/policyreports`);
  }
});

afterAll(() => plane?.stop());

test("G11: 5,000 updates of 50 Pods leave 50 reports and nothing else, and a further scan writes nothing", async () => {
  await installPolicies(plane, audit("team", "team"), audit("at-admission", "team", { background: false }));
  await startReporter();
  const names = Array.from({ length: 50 }, (_, i) => `p${i}`);
  for (const name of names) await plane.api.create(pod(name, "a"));
  const update = (rounds) =>
    forEachConcurrently(names, 8, async (name) => {
      for (const round of rounds)
        await plane.api.patch(pod(name, "a"), {
          metadata: { labels: { round: `r${round}`, team: round >= 49 ? "x" : null } },
        });
    });
  const rounds = Array.from({ length: 100 }, (_, i) => i);
  await update(rounds.slice(0, 50));
  const passing = Object.fromEntries(names.map((name) => [`a/${name}`, "at-admission/rule=pass team/rule=pass"]));
  await eventually(results).toEqual(passing);
  const settled = await versions();
  const writes = Number(/keelson_report_writes_total\{change="written"\} (\d+)/.exec(await reporter.metrics())[1]);
  // Each policy has three things to say of a Pod: no labels, no team label, and pass.
  expect(writes).toBeLessThanOrEqual(6 * names.length);

  await reporter.daemon.stop();
  await update(rounds.slice(50));
  expect(await versions()).toEqual(settled);
  expect(
    (await plane.kubectl(["get", "ephemeralreports,clusterephemeralreports,clusterpolicyreports", "-A", "-o", "name"]))
      .stdout,
  ).toBe("");
  await startReporter();
  await eventually(() => reporter.daemon.log()).toContain("scan finished");
  expect(await runKeelson(plane, ["scan"])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("written: 0, deleted: 0"),
  });
  expect(await versions()).toEqual(settled);
});

test("G12: after one scan, nothing is left of an excluded namespace, a removed rule or a deleted Pod", async () => {
  const rule = (name, more = {}) => ({ ...audit("", name).spec.rules[0], name, ...more });
  const mark = rule("mark", {
    validate: undefined,
    mutate: { patchStrategicMerge: { metadata: { labels: { first: "yes" } } } },
  });
  const policy = (...rules) => JSON.parse(JSON.stringify({ ...audit("labels", ""), spec: { rules } }));
  await startReporter();
  await installPolicies(plane, policy(rule("first"), rule("second"), mark));
  for (const object of [pod("stays", "a"), pod("deleted", "a"), pod("excluded", "b"), pod("filtered", "c")])
    await plane.api.create(object);
  const all = "labels/first=pass labels/mark=pass labels/second=fail";
  await eventually(results).toEqual({ "a/stays": all, "a/deleted": all, "b/excluded": all, "c/filtered": all });

  await reporter.daemon.stop();
  const exclude = { any: [{ resources: { namespaces: ["b"] } }] };
  await plane.api.apply(policy(rule("first", { exclude })));
  await plane.api.create(configMap("keelson", "keelson", { resourceFilters: "[*,c,*]" }));
  await plane.api.delete(pod("deleted", "a"));
  expect(await runKeelson(plane, ["scan"])).toMatchObject({ code: 0 });
  expect(await results()).toEqual({ "a/stays": "labels/first=pass" });
});

test("reports follow policies, resources and tampering, and a request that is denied later leaves none", async () => {
  await plane.api.create(pod("early", "a"));
  await startReporter();
  const cel = celPolicy("ValidatingPolicy", "cel", "pods", {
    validationActions: ["Audit"],
    validations: [{ expression: "has(object.metadata.labels) && 'team' in object.metadata.labels" }],
  });
  await Promise.all([plane.api.create(audit("team", "team")), plane.api.create(cel)]);
  await eventually(results).toEqual({ "a/early": "cel/=fail team/rule=fail" });
  await plane.api.patch(pod("early", "a"), { metadata: { labels: { team: "x" } } });
  const fixed = { "a/early": "cel/=pass team/rule=pass" };
  await eventually(results).toEqual(fixed);

  const [report] = await reports();
  await plane.api.replace({ ...report, results: report.results.slice(1), summary: { pass: 1 } });
  await eventually(results).toEqual(fixed);
  await plane.api.delete(report);
  await eventually(results).toEqual(fixed);

  const mark = legacyPolicy("mark", "Pod", {
    mutate: { patchStrategicMerge: { metadata: { labels: { marked: "yes" } } } },
  });
  await installPolicies(plane, mark, legacyPolicy("gate", "Pod", requireLabel("team"), { background: false }));
  await expect(plane.api.create(pod("denied", "b"))).rejects.toThrow("needs team");
  const generated = await plane.api.create({
    ...pod("", "b"),
    metadata: { generateName: "made-", namespace: "b", labels: { team: "x" } },
  });
  await eventually(results).toEqual({
    ...fixed,
    [`b/${generated.metadata.name}`]: "cel/=pass gate/rule=pass mark/rule=pass team/rule=pass",
  });
  expect(JSON.stringify(await reports())).toContain(`mutated Pod/${generated.metadata.name} in namespace b`);

  await plane.kubectl(["delete", "clusterpolicies,validatingpolicies", "--all"]);
  await eventually(results).toEqual({});
});

test("a dry run prints findings and writes nothing; a scan of some policies leaves the others; `report` sums up", async () => {
  await installPolicies(plane, audit("team", "team"), audit("owner", "owner"));
  for (const object of [pod("one", "a", { team: "x" }), pod("two", "b")]) await plane.api.create(object);
  const dry = await runKeelson(plane, ["scan", "--dry-run", "--scope", "namespace=a"]);
  expect(dry).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/Pod a\/one.*owner\/rule.*needs owner.*pass: 1, fail: 1/s),
  });
  expect(await runKeelson(plane, ["scan", "--dry-run", "--policies", "typo"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("no policy typo"),
  });
  expect(await reports()).toEqual([]);

  await runKeelson(plane, ["scan", "--policies", "team"]);
  expect(await results()).toEqual({ "a/one": "team/rule=pass", "b/two": "team/rule=fail" });
  await runKeelson(plane, ["scan", "--policies", "owner"]);
  expect(await results()).toEqual({
    "a/one": "owner/rule=fail team/rule=pass",
    "b/two": "owner/rule=fail team/rule=fail",
  });
  const summary = JSON.parse((await runKeelson(plane, ["report", "-o", "json", "--result", "fail"])).stdout);
  expect(summary).toMatchObject({
    reports: 2,
    summary: { fail: 3, pass: 0 },
    policies: [
      { name: "owner", fail: 2 },
      { name: "team", fail: 1 },
    ],
    namespaces: [{ name: "b" }, { name: "a" }],
  });
  expect((await runKeelson(plane, ["report", "-n", "a"])).stdout).toMatch(/^POLICY +PASS +FAIL.*\nowner +0 +1 /);
  const csv = async (...args) =>
    (await runKeelson(plane, [...args, "--output-format", "csv"])).stdout.trim().split("\n").sort();
  const [stored, judged] = [await csv("report"), await csv("scan", "--dry-run")];
  expect(stored).toHaveLength(5);
  // A report does not keep the field's path.
  expect(stored).toEqual(judged.map((line) => line.replace(/,metadata\.[\w.]+,/, ",,")));

  await runKeelson(plane, ["scan", "--allowed-results", "fail"]);
  expect((await results())["a/one"]).toBe("owner/rule=fail");
});

test("four shards of a Job give exactly the reports of one process, though one is killed and retried", async () => {
  await installPolicies(plane, audit("team", "team"), audit("owner", "owner"));
  await plane.api.create(configMap("keelson", "keelson", { resourceFilters: "[*,keelson,*]" }));
  const pods = Array.from({ length: 800 }, (_, i) =>
    pod(`p${i}`, NAMESPACES[i < 200 ? i % NAMESPACES.length : 0], i % 3 ? { team: "x" } : {}),
  );
  await forEachConcurrently(pods, 8, (object) => plane.api.create(object));
  const content = async () =>
    (await reports()).map(({ metadata: { name, labels, ownerReferences }, results: found, scope, summary }) => ({
      ...{ name, labels, ownerReferences, scope, summary },
      results: found.map(({ timestamp: _timestamp, ...entry }) => entry),
    }));
  await runKeelson(plane, ["scan"]);
  const expected = await content();
  expect(expected).toHaveLength(pods.length);
  for (const namespace of NAMESPACES)
    await plane.api.call("DELETE", `/apis/wgpolicyk8s.io/v1alpha2/namespaces/${namespace}/policyreports`);

  const args = ["--scan-mode", "jobs", "--scan-shards", "4", "--scan-image", "keelson:test", "--scan-concurrency", "2"];
  await startReporter(...args);
  const job = await waitUntil("a Job", async () => (await plane.api.list(JOBS))[0]);
  expect(job).toMatchObject({
    metadata: { labels: { "keelson.dev/scan-scope": "all", "keelson.dev/scan-trigger": "startup" } },
    spec: {
      completionMode: "Indexed",
      completions: 4,
      ttlSecondsAfterFinished: 60,
      template: { spec: { securityContext: { runAsNonRoot: true } } },
    },
  });
  // A new leader waits for the Job that it finds, rather than launch a second for the scope.
  await reporter.daemon.stop();
  await startReporter(...args);

  const runShard = (index) =>
    spawnKeelson(
      plane,
      job.spec.template.spec.containers[0].args.map((arg) => arg.replace("$(JOB_COMPLETION_INDEX)", index)),
    );
  const victim = runShard(0);
  await waitUntil("the shard's first report", async () => (await plane.api.list(REPORTS, { limit: "1" })).length > 0, {
    intervalMs: 10,
  });
  await victim.stop("SIGKILL");
  const atKill = (await reports()).length;
  const shards = [0, 1, 2, 3].map(runShard);
  expect(await Promise.all(shards.map(({ exited }) => exited))).toEqual([0, 0, 0, 0]);
  const scanned = shards.map((shard) => Number(/Scanned (\d+)/.exec(shard.log())[1]));
  // Most of the Pods are in one namespace, which is split.
  expect(Math.min(...scanned)).toBeGreaterThan(100);
  expect(atKill).toBeLessThan(scanned[0]);
  // Each Pod is listed once, and so is the Job.
  expect(scanned.reduce((a, b) => a + b)).toBe(pods.length + 1);
  expect(await content()).toEqual(expected);
  expect(await plane.api.list(JOBS)).toHaveLength(1);

  const finish = (finished) => {
    const longAgo = new Date(Date.now() - 59_000).toISOString().replace(/\.\d+/, "");
    const conditions = JOB_SUCCESS_CONDITIONS.map((type) => ({
      type,
      status: "True",
      lastTransitionTime: longAgo,
    }));
    return plane.api.replace(
      {
        ...finished,
        status: { startTime: longAgo, completionTime: longAgo, succeeded: 4, completedIndexes: "0-3", conditions },
      },
      "status",
    );
  };
  const spec = {
    completionMode: "Indexed",
    completions: 4,
    template: { spec: { ...pod("x").spec, restartPolicy: "Never" } },
  };
  const foreign = await plane.api.create({ ...JOBS, metadata: { name: "someone-elses", namespace: "keelson" }, spec });
  await finish(foreign);
  await finish(await plane.api.get(job));
  await eventually(() => plane.api.get(job)).toBeUndefined();
  await eventually(async () => (await plane.api.list(JOBS)).length).toBe(2);
  expect(await plane.api.get(foreign)).toBeDefined();
  await plane.api.call("DELETE", "/apis/batch/v1/namespaces/keelson/jobs?propagationPolicy=Background");
});

test("a scan that keeps failing is retried three times, then shown in an Event and a metric", async () => {
  await startReporter();
  await eventually(() => reporter.daemon.log()).toContain("scan finished");
  await plane.api.create(pod("p", "a"));
  await installPolicies(
    plane,
    legacyPolicy("no-reports", "PolicyReport", requireLabel("never"), { background: false }),
  );
  await eventually(() => refusalOf(plane, { ...REPORTS, metadata: { name: "x", namespace: "a" } })).toContain(
    "needs never",
  );
  await plane.api.create(audit("team", "team"));
  await eventually(() => reporter.metrics()).toContain("keelson_scans_abandoned_total 1");
  expect(await reporter.metrics()).toMatch(/keelson_scans_total\{trigger="policy",outcome="failed"\} 4/);
  await eventually(async () =>
    (await plane.api.list(target("v1", "Event", undefined, "keelson"))).map(({ reason }) => reason),
  ).toContain("ScanFailed");
  expect(await admission.isReady()).toBe(true);
});
