import { describe, expect } from "vitest";
import { celPolicy, configMap, legacyPolicy, pod, requireLabel } from "../../../test/support/admission.ts";
import { eventually, namespace, startApi, rolesTest as test } from "../../../test/support/roles.ts";

const reports = { roles: ["reports"] };
const needs = (label, kind = "ConfigMap", spec = {}) => legacyPolicy(label, kind, requireLabel(label, "Audit"), spec);
const [good, bad] = [configMap("good", "default", {}, { team: "a" }), configMap("bad")];

const verdicts = (roles, object) => roles.results(object)?.map(({ policy, result }) => `${policy} ${result}`);
const shows = (roles, object, expected) => eventually(() => expect(verdicts(roles, object)).toEqual(expected));
const reportOf = ({ api }, name) => api.find("PolicyReport", `uid-${name}`, "default");
const scans = (roles, count) =>
  eventually(() => expect(roles.logged("scan finished").length).toBeGreaterThanOrEqual(count));

async function scanned(start, objects, settings = {}) {
  const roles = await start({ ...reports, ...settings }, objects);
  await scans(roles, 1);
  return roles;
}

describe.concurrent("a scan", () => {
  test("gives each object that a policy judges one report, and a violation its Event", async ({ start }) => {
    const cel = celPolicy("ValidatingPolicy", "cel", "configmaps", { validations: [{ expression: "true" }] });
    const api = await startApi([good, bad, pod("unjudged"), needs("team"), needs("owner", "Namespace"), cel]);
    api.pageSize = 1;
    const roles = await scanned(start, api);
    expect(reportOf(roles, "bad")).toMatchObject({
      metadata: { ownerReferences: [{ kind: "ConfigMap", name: "bad", uid: "uid-bad" }] },
      scope: { kind: "ConfigMap", name: "bad", namespace: "default" },
      summary: { pass: 1, fail: 1, warn: 0, error: 0, skip: 0 },
      results: [
        { policy: "cel", result: "pass", source: "KyvernoValidatingPolicy" },
        {
          policy: "team",
          rule: "rule",
          result: "fail",
          source: "kyverno",
          message: expect.stringContaining("needs team"),
        },
      ],
    });
    expect(verdicts(roles, good)).toEqual(["cel pass", "team pass"]);
    expect(verdicts(roles, namespace("default"))).toEqual(["owner fail"]);
    expect(api.list("PolicyReport")).toHaveLength(2);
    await eventually(() =>
      expect(roles.events()).toContainEqual(
        expect.stringContaining("Warning PolicyViolation ConfigMap/bad: policy team/rule fail"),
      ),
    );
  });

  test("keeps what an error quotes of a Secret out of its report and its Events", async ({ start }) => {
    const secret = { ...configMap("login", "default", { password: "aHVudGVyMg==" }), kind: "Secret" };
    const validations = [{ expression: "{'a': true}[object.data.password]" }];
    const roles = await scanned(start, [secret, celPolicy("ValidatingPolicy", "cel", "secrets", { validations })]);
    expect(verdicts(roles, secret)).toEqual(["cel error"]);
    await eventually(() => expect(roles.events().join()).toContain("PolicyViolation"));
    expect(JSON.stringify([roles.api.list("PolicyReport"), roles.events()])).not.toContain("aHVudGVyMg");
  });

  test("G11: writes nothing when nothing has changed, under a new leader too", async ({ start }) => {
    const first = await scanned(start, [good, bad, needs("team")]);
    await first.stop();
    const since = first.api.calls.length;
    const roles = await scanned(start, first.api, { scanInterval: 10 });
    roles.api.patch(bad, { data: { touched: "yes" } });
    await scans(roles, 2);
    expect(roles.api.calls.slice(since).filter(({ path }) => path.includes("policyreports/"))).toEqual([]);
    expect(roles.metric("keelson_report_writes_total")).toBe(0);
  });

  test("G12: follows policies as they come and go, and leaves the others' results", async ({ start }) => {
    const roles = await scanned(start, [bad, pod("web"), needs("team"), needs("tier", "Pod")]);
    const [{ timestamp }] = roles.results(bad);
    roles.api.put(needs("owner"));
    roles.api.remove(needs("tier"));
    await shows(roles, bad, ["owner fail", "team fail"]);
    await shows(roles, pod("web"), undefined);
    expect(roles.results(bad)[1].timestamp).toEqual(timestamp);
  });

  test("G12: follows filters, exceptions and a namespace's labels", async ({ start }) => {
    const resources = { kinds: ["Pod"], namespaceSelector: { matchLabels: { env: "prod" } } };
    const inProd = legacyPolicy("prod", "", { ...requireLabel("team"), match: { any: [{ resources }] } });
    const settings = { enablePolicyException: true, exceptionNamespace: ["*"] };
    const roles = await scanned(start, [good, bad, pod("web"), needs("team"), inProd], settings);
    roles.api.put(namespace("default", { env: "prod" }));
    await shows(roles, pod("web"), ["prod fail"]);
    roles.api.put({
      apiVersion: "kyverno.io/v2",
      kind: "PolicyException",
      metadata: { name: "e", namespace: "default" },
      spec: {
        exceptions: [{ policyName: "team", ruleNames: ["*"] }],
        match: { any: [{ resources: { kinds: ["ConfigMap"] } }] },
      },
    });
    await shows(roles, bad, ["team skip"]);
    await roles.configure({ resourceFilters: "[ConfigMap,*,good]" });
    await shows(roles, good, undefined);
  });

  test("G12: removes the report of an object that went while no leader ran", async ({ start }) => {
    const first = await scanned(start, [good, bad, needs("team")]);
    await first.stop();
    first.api.remove(bad);
    const { api } = await scanned(start, first.api);
    expect(api.list("PolicyReport")).toMatchObject([{ scope: { name: "good" } }]);
  });

  test("G24: keeps the reports of a kind that it cannot list, and fails", async ({ start }) => {
    const first = await scanned(start, [bad, needs("team")]);
    await first.stop();
    first.api.refuses = (_method, path) =>
      path === "/api/v1/configmaps" ? 403 : path.endsWith("/configmaps/bad") ? 404 : undefined;
    const roles = await start(reports, first.api);
    await eventually(() =>
      expect(roles.logged("reconciliation failed")[0].error).toBe("cannot list configmaps: Refused"),
    );
    expect(verdicts(roles, bad)).toEqual(["team fail"]);
  });

  test("G25: goes on past a write that fails, and tries it again", async ({ start }) => {
    const api = await startApi([bad, good, needs("team")]);
    api.refuses = (method, _path, { body }) => (method === "POST" && body.scope?.name === "bad" ? 500 : undefined);
    const roles = await start({ ...reports, scanConcurrency: 1 }, api);
    await eventually(() => expect(roles.logged("reconciliation failed")[0].error).toBe("ConfigMap bad: Refused"));
    expect(verdicts(roles, good)).toEqual(["team pass"]);
    api.refuses = () => undefined;
    await shows(roles, bad, ["team fail"]);
  });

  test("leaves out what --allowed-results, background: false and the opt-out label exclude", async ({ start }) => {
    const optedOut = { ...needs("out"), metadata: { name: "out", labels: { "reports.kyverno.io/disabled": "true" } } };
    const policies = [needs("team"), needs("live", "ConfigMap", { background: false }), optedOut];
    const roles = await scanned(start, [good, bad, ...policies], { allowedResults: ["fail"] });
    expect([verdicts(roles, good), verdicts(roles, bad)]).toEqual([undefined, ["team fail"]]);
  });

  test("covers the cluster's own admission policies that opt in", async ({ start }) => {
    const apiVersion = "admissionregistration.k8s.io/v1";
    const native = (name, labels) => [
      {
        ...celPolicy("ValidatingAdmissionPolicy", name, "configmaps", { validations: [{ expression: "false" }] }),
        apiVersion,
        metadata: { name, labels },
      },
      {
        apiVersion,
        kind: "ValidatingAdmissionPolicyBinding",
        metadata: { name },
        spec: { policyName: name, validationActions: ["Deny"] },
      },
    ];
    const roles = await scanned(start, [
      bad,
      ...native("in", { "reports.kyverno.io/enabled": "true" }),
      ...native("out", {}),
    ]);
    expect(verdicts(roles, bad)).toEqual(["in fail"]);
  });
});

describe.concurrent("between scans", () => {
  test("a report follows its object, and is repaired when edited or deleted", async ({ start }) => {
    const roles = await scanned(start, [bad, needs("team")]);
    roles.api.put(good);
    await shows(roles, good, ["team pass"]);
    roles.api.patch(good, { metadata: { labels: null } });
    await shows(roles, good, ["team fail"]);
    roles.api.remove(good);
    await eventually(() => expect(reportOf(roles, "good")).toBeUndefined());

    roles.api.patch(reportOf(roles, "bad"), {
      results: [{ policy: "team", source: "kyverno", result: "pass" }, { policy: "junk" }],
    });
    await shows(roles, bad, ["team fail"]);
    roles.api.remove(reportOf(roles, "bad"));
    await shows(roles, bad, ["team fail"]);
  });

  test("a verdict on an older version never replaces one on a newer", async ({ start }) => {
    const first = await scanned(start, [bad, good, needs("team")]);
    await first.stop();
    const annotations = { "keelson.dev/basis": "1/999999" };
    first.api.patch(reportOf(first, "bad"), { metadata: { annotations } });
    first.api.patch(bad, { metadata: { labels: { team: "a" } } });
    expect(verdicts(await scanned(start, first.api), bad)).toEqual(["team fail"]);
  });
});

describe.concurrent("what only admission knows", () => {
  const addTier = legacyPolicy("tier", "ConfigMap", {
    mutate: { patchStrategicMerge: { metadata: { labels: { tier: "web" } } } },
  });
  const live = needs("team", "ConfigMap", { background: false });

  /** Gives the admission process. It starts second, since it prepares no notice until the leader has an address. */
  async function connected(start, policy) {
    const { api } = await start(reports);
    await eventually(() => expect(api.find("Secret", "keelson-reports-channel", "keelson")).toBeDefined());
    const roles = await start({ roles: ["admission"] }, api);
    await roles.install(policy);
    return roles;
  }

  test("reaches the report of the stored object, and ends with its policy", async ({ start }) => {
    const roles = await connected(start, live);
    await roles.apply(bad);
    await shows(roles, bad, ["team fail"]);
    expect(roles.results(bad)[0].properties).toEqual({ process: "admission review" });
    await roles.apply(configMap("bad", "default", {}, { team: "a" }));
    await shows(roles, bad, ["team pass"]);
    roles.api.remove(live);
    await shows(roles, bad, undefined);
  });

  test("of a legacy mutation of an existing object is in the report of its trigger", async ({ start }) => {
    const targets = [{ apiVersion: "v1", kind: "ConfigMap", namespace: "default", name: "bad" }];
    const { api } = await start(reports, [bad]);
    await eventually(() => expect(api.find("Secret", "keelson-reports-channel", "keelson")).toBeDefined());
    const roles = await start({ roles: ["admission", "background"] }, api);
    await roles.install(
      legacyPolicy("mark", "Pod", { mutate: { targets, patchStrategicMerge: { data: { a: "b" } } } }),
    );
    await roles.apply(pod("web"));
    await shows(roles, pod("web"), ["mark pass"]);
    expect(roles.results(pod("web"))[0].properties["patched-target"]).toBe(
      "/v1, Kind=ConfigMap Name=bad Namespace=default",
    );
    expect(roles.results(bad)).toBeUndefined();
  });

  test("is dropped for a request that never took effect", async ({ start }) => {
    const roles = await connected(start, live);
    await roles.apply(good);
    await shows(roles, good, ["team pass"]);
    const oldObject = roles.stored(good);
    await roles.admit(
      { ...oldObject, metadata: { ...oldObject.metadata, labels: {} } },
      { operation: "UPDATE", oldObject },
    );
    await roles.apply(bad);
    await shows(roles, bad, ["team fail"]);
    expect(verdicts(roles, good)).toEqual(["team pass"]);
  });

  test("finds an object whose name the API server made", async ({ start }) => {
    const roles = await connected(start, addTier);
    const { object } = await roles.admit({ ...bad, metadata: { namespace: "default", generateName: "made-" } });
    const stored = roles.api.put(object);
    await eventually(() =>
      expect(roles.results(stored)).toMatchObject([
        { policy: "tier", message: "mutated ConfigMap/made-abcde in namespace default" },
      ]),
    );
  });
});

describe.concurrent("with --scan-mode jobs", () => {
  const jobs = {
    ...reports,
    scanMode: "jobs",
    scanImage: "keelson:test",
    scanShards: 3,
    shardArguments: ["--x=$(HOME)"],
  };
  const launched = ({ api }, count) =>
    eventually(() => {
      expect(api.list("Job")).toHaveLength(count);
      return api.list("Job").at(-1);
    });
  const end = ({ api }, job, type, lastTransitionTime = new Date().toISOString()) =>
    api.patch(job, {
      status: { conditions: [{ type, status: "True", reason: "Why", message: "because", lastTransitionTime }] },
    });

  test("a scan is an Indexed Job, which is removed some time after its end", async ({ start }) => {
    const roles = await start(jobs);
    const job = await launched(roles, 1);
    expect(job.spec).toMatchObject({ completionMode: "Indexed", completions: 3, parallelism: 3 });
    expect(job.spec.template.spec.containers).toMatchObject([
      {
        image: "keelson:test",
        args: [
          "scan",
          "--scope",
          "all",
          "--shard",
          "$(JOB_COMPLETION_INDEX)/3",
          "--name=keelson",
          "--namespace=keelson",
          "--x=$$(HOME)",
        ],
      },
    ]);
    end(roles, job, "Complete");
    await scans(roles, 1);
    await roles.load(needs("team"));
    const second = await launched(roles, 2);
    expect(second.spec.template.spec.containers[0].args.join(" ")).toContain("--policies team");
    end(roles, job, "Complete", "2001-01-01T00:00:00Z");
    await eventually(() => expect(roles.api.list("Job")).toEqual([second]));
  });

  test("a Job that fails fails its scan, which is tried again", async ({ start }) => {
    const roles = await start(jobs);
    end(roles, await launched(roles, 1), "Failed");
    await launched(roles, 2);
    expect(roles.logged("reconciliation failed")).toMatchObject([
      { error: "the Job keelson-scan-abcde failed: Why: because" },
    ]);
  });
});
