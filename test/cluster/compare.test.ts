// `migrate --compare`, `--write-values` and `--carry-over`, on what Kyverno's and Eraser's charts and controllers leave in a cluster.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parseYaml } from "../../src/values/yaml.ts";
import { configMap, legacyPolicy, pod, requireLabel } from "../support/admission.ts";
import { target } from "../support/api.ts";
import { CHART } from "../support/chart.ts";
import { helm } from "../support/helm.ts";
import { runKeelson, startCluster } from "../support/keelson.ts";
import { reportOf } from "../support/kyverno-reports.ts";

const RBAC = "rbac.authorization.k8s.io/v1";
const NAME = "{{ request.object.metadata.name }}";
const labelled = (object, labels) => ({ ...object, metadata: { ...object.metadata, labels } });
const secret = (name, namespace) => ({ ...target("v1", "Secret", name, namespace), stringData: { key: name } });
const rules = (resource, ...verbs) => [{ apiGroups: [""], resources: [resource], verbs }];
const toBackground = { "rbac.kyverno.io/aggregate-to-background-controller": "true" };
const args = ["--enablePolicyException=true", "--exceptionNamespace=kyverno", "--imagePullSecrets=registry", "--v=2"];
const kyvernoRelease = [
  {
    ...labelled(target("apps/v1", "Deployment", "kyverno-reports-controller"), {
      "app.kubernetes.io/component": "reports-controller",
      "app.kubernetes.io/part-of": "renamed",
    }),
    spec: {
      selector: { matchLabels: { a: "b" } },
      template: {
        metadata: { labels: { a: "b" } },
        spec: {
          containers: [{ name: "c", image: "kyverno", args, env: [{ name: "KYVERNO_NAMESPACE", value: "kyverno" }] }],
        },
      },
    },
  },
  {
    ...target("v1", "ConfigMap", "kyverno"),
    data: {
      resourceFilters: "[*/*,kyverno,*]\n[Event,*,*]",
      excludeGroups: "system:nodes",
      enableDefaultRegistryMutation: "true",
      webhooks:
        '{"namespaceSelector":{"matchExpressions":[{"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["kyverno"]}]}}',
    },
  },
  { ...labelled(target(RBAC, "ClusterRole", "kyverno:secrets"), toBackground), rules: rules("secrets", "*") },
];
const eraserRelease = [
  {
    ...target("v1", "ConfigMap", "eraser-manager-config"),
    data: {
      "controller_manager_config.yaml":
        "apiVersion: eraser.sh/v1alpha1\nkind: EraserConfig\nmanager: {pullSecrets: [scanner]}\ncomponents: {eraser: {}}",
    },
  },
];
const generate = (kind, data) => ({
  generate: { apiVersion: "v1", kind, name: "made", namespace: NAME, synchronize: true, data },
});
const generated = (namespace, data) =>
  configMap(
    "made",
    namespace.metadata.name,
    data,
    Object.fromEntries(
      Object.entries({
        "policy-name": "settings",
        "policy-namespace": "",
        "rule-name": "rule",
        "trigger-version": "v1",
        "trigger-kind": "Namespace",
        "trigger-uid": namespace.metadata.uid,
      }).map(([key, value]) => [`generate.kyverno.io/${key}`, value]),
    ),
  );

let plane;
const compare = (...flags) => runKeelson(plane, ["migrate", "--compare", ...flags]);
const lines = (text, mark) => text.match(new RegExp(`(?<=^ +${mark} ).*`, "gm")) ?? [];
const report = async (object, result, rest) =>
  plane.api.create(reportOf(await plane.api.create(object), [{ policy: "team", rule: "rule", result, ...rest }]));

async function install(name, namespace, objects, values) {
  const chart = join(plane.folder, name);
  mkdirSync(join(chart, "templates"), { recursive: true });
  writeFileSync(join(chart, "Chart.yaml"), `apiVersion: v2\nname: ${name}\nversion: 1.0.0\n`);
  writeFileSync(join(chart, "templates/all.yaml"), objects.map((object) => JSON.stringify(object)).join("\n---\n"));
  await helm(plane, "install", name, chart, "-n", namespace, "--create-namespace", `--set=${values}`);
}

beforeAll(async () => {
  plane = await startCluster({ audit: true, controllerManager: ["clusterrole-aggregation"] });
  await install("kyverno", "kyverno", kyvernoRelease, "fullnameOverride=kyverno,admissionController.replicas=3");
  await install("eraser", "cleaning", eraserRelease, "deploy.priorityClassName=low");
  const excused = { any: [{ resources: { kinds: ["Pod"], names: ["excused"] } }] };
  for (const object of [
    legacyPolicy("team", "Pod", requireLabel("team")),
    legacyPolicy("settings", "Namespace", generate("ConfigMap", { data: { for: NAME } })),
    {
      ...target("kyverno.io/v2", "PolicyException", "old-app", "kyverno"),
      spec: { match: excused, exceptions: [{ policyName: "team", ruleNames: ["rule"] }] },
    },
  ])
    await plane.api.create(object);
  await plane.api.create(generated(await plane.api.create(target("v1", "Namespace", "shop")), { for: "shop" }));
});
afterAll(() => plane?.stop());

test("with no report at all it says no-go, though a skip equals no result", async () => {
  await plane.api.create(pod("excused", "default"));
  await plane.api.create(pod("unseen", "default", { team: "a" }));
  const { code, stdout } = await compare();
  expect([code, lines(stdout, "stop")]).toEqual([1, [expect.stringContaining("no current report")]]);
  expect(lines(stdout, "note")).toContainEqual(expect.stringMatching(/^ClusterPolicy team: none of its results/));
});

test("where only a stale report differs it says go, and writes nothing", async () => {
  await report(pod("good", "shop", { team: "a" }), "pass");
  await report(pod("bad", "shop"), "fail");
  await report(pod("excused", "shop"), "skip");
  await report(pod("edited", "shop"), "pass", { timestamp: { seconds: 1, nanos: 0 } });
  const { code, stdout, stderr } = await compare();
  expect([code, stderr, lines(stdout, "stop")]).toEqual([0, "", []]);
  expect(lines(stdout, "note")).toEqual([
    expect.stringMatching(/^Deployment keelson.*may refuse Keelson's chart.*needs team/),
    expect.stringMatching(/^Pod shop\/edited, rule rule: stale.*Kyverno: pass. Keelson: fail/),
  ]);
  expect(stdout).toMatch(/4 agree and 0 differ.*1 of 1 object would be adopted.*\ngo: /s);
  const writes = plane
    .auditEvents()
    .filter(({ userAgent, objectRef }) => userAgent?.startsWith("keelson") && !objectRef.resource.endsWith("reviews"));
  expect(writes).toEqual([]);
});

test("it names each obstacle, and says no-go", async () => {
  const account = { kind: "ServiceAccount", namespace: "kyverno", name: "kyverno-background-controller" };
  const context = [{ name: "nodes", apiCall: { urlPath: "/api/v1/nodes" } }];
  const counting = {
    context,
    validate: { deny: { conditions: { all: [{ key: "{{ length(nodes.items) }}", operator: "Equals", value: 9 }] } } },
  };
  const planted = [
    legacyPolicy("login", "Namespace", generate("Secret", { type: "Opaque" })),
    legacyPolicy("nodes", "Pod", { ...counting, exclude: { any: [{ subjects: [account] }] } }, { background: false }),
    {
      ...target("kyverno.io/v2", "ClusterCleanupPolicy", "old"),
      spec: { schedule: "0 3 * * *", match: { any: [{ resources: { kinds: ["Pod"], names: ["bad"] } }] } },
    },
    {
      ...target(RBAC, "ClusterRoleBinding", "extra"),
      subjects: [account],
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "edit" },
    },
    generated(await plane.api.create(target("v1", "Namespace", "drifted")), { for: "other" }),
    generated({ metadata: { name: "default", uid: "gone" } }, { for: "default" }),
  ];
  for (const object of planted) await plane.api.create(object);
  await report(pod("disputed", "shop"), "pass");

  const { code, stdout } = await compare();
  expect(lines(stdout, "stop").map((line) => line.replace(/ \(validation.*/, ""))).toEqual([
    "Pod shop/disputed, rule rule: Kyverno: pass. Keelson: fail",
    "ConfigMap default/made, rule rule: it would be deleted, since its trigger, a Namespace, is gone",
    "ConfigMap drifted/made, rule rule: its field data.for would be changed",
    "ServiceAccount keelson/keelson-background-controller: it could not get, create, update, delete secrets",
    "ServiceAccount keelson/keelson-admission-controller: it could not list nodes",
    "ServiceAccount keelson/keelson-cleanup-controller: it could not list, delete pods",
    "ClusterRoleBinding extra: it grants edit to Kyverno's kyverno-background-controller",
    "ClusterPolicy nodes: it names Kyverno's kyverno-background-controller",
  ]);
  expect(stdout).toContain(
    "keelson explain <(kubectl get clusterpolicy.kyverno.io/team -o yaml) -r <(kubectl get pod/disputed -n shop -o yaml)",
  );
  expect(lines(stdout, "note")).toContain("Pod shop/bad: it would be deleted at the next run");
  expect([code, stdout.trimEnd().split("\n").at(-1)]).toEqual([1, "no-go: 8 obstacles to the move"]);

  const values = join(plane.folder, "granted.yaml");
  writeFileSync(
    values,
    JSON.stringify({
      cleanupController: { rbac: { clusterRole: { extraResources: rules("pods", "list", "delete") } } },
    }),
  );
  await plane.api.create({
    ...labelled(target(RBAC, "ClusterRole", "own"), toBackground),
    rules: rules("secrets", "*"),
  });
  const page = await compare(`--values=${values}`, "--output-format=html");
  expect(page).toMatchObject({
    code: 1,
    stderr: "no-go: 6 obstacles to the move\n",
    stdout: expect.stringContaining("disputed"),
  });
});

test("it quotes no Secret, takes the result of an update for no difference, and owns up to what it did not check", async () => {
  const onUpdate = { all: [{ key: "{{ request.operation }}", operator: "Equals", value: "UPDATE" }] };
  const weak = { validate: { message: "weak: {{ request.object.data.key }}", deny: {} } };
  await plane.api.create(legacyPolicy("weak", "Secret", weak));
  await plane.api.create(
    legacyPolicy("updated", "Secret", { preconditions: onUpdate, validate: { pattern: { type: "Opaque" } } }),
  );
  const login = await plane.api.create(secret("login", "shop"));
  await plane.api.create(
    reportOf(login, [
      { policy: "weak", rule: "rule", result: "error", message: `weak: ${login.data.key}` },
      { policy: "updated", rule: "rule", result: "pass" },
    ]),
  );
  await plane.api.create(configMap("left", "shop", {}, { "generate.kyverno.io/policy-name": "gone" }));

  const { stdout } = await compare();
  expect(stdout).not.toContain(login.data.key);
  const about = (mark, name) => lines(stdout, mark).filter((line) => line.includes(` shop/${name}`));
  expect(about("stop", "login")).toEqual([expect.stringMatching(/Kyverno: error .message left out.*Keelson: fail/)]);
  expect(about("note", "login")).toEqual([expect.stringContaining("that of an update")]);
  expect(about("note", "left")).toEqual([expect.stringContaining("it was not checked")]);
});

test("the values that it writes render, and what the old namespaces hold is carried over", async () => {
  const list = configMap(
    "spare",
    "cleaning",
    { "a.json": '{"excluded":["app:1"]}' },
    { "eraser.sh/exclude.list": "true" },
  );
  const attestors = [{ entries: [{ keys: { publicKeys: "k8s://kyverno/cosign" } }] }];
  const signed = legacyPolicy("signed", "Pod", {
    verifyImages: [{ imageReferences: ["corp/*"], attestors, imageRegistryCredentials: { secrets: ["own"] } }],
  });
  const secrets = [
    ...["registry", "cosign", "own", "unnamed"].map((name) => secret(name, "kyverno")),
    labelled(secret("scanner", "cleaning"), { team: "a", "generate.kyverno.io/policy-name": "clone" }),
  ];
  for (const object of [list, signed, ...secrets]) await plane.api.create(object);
  const file = join(plane.folder, "values.yaml");
  const migrate = (backup, ...flags) =>
    runKeelson(plane, [
      "migrate",
      `--backup=${join(plane.folder, backup)}`,
      "--namespace=guard",
      "--carry-over",
      ...flags,
    ]);
  expect(await migrate("first.yaml", `--write-values=${file}`)).toMatchObject({ code: 0, stderr: "" });

  expect(parseYaml(readFileSync(file, "utf8"))).toEqual({
    admissionController: { replicas: 3 },
    features: { policyExceptions: { enabled: true, namespace: "guard" } },
    config: {
      resourceFilters: ["[*/*,kyverno,*]", "[Event,*,*]"],
      excludeGroups: ["system:nodes"],
      enableDefaultRegistryMutation: true,
      webhooks: JSON.parse(kyvernoRelease[1].data.webhooks),
    },
    deploy: { priorityClassName: "low" },
    runtimeConfig: {
      apiVersion: "eraser.sh/v1alpha1",
      kind: "EraserConfig",
      manager: { pullSecrets: ["scanner"] },
      components: { eraser: {} },
    },
    imagesController: { enabled: true, extraArgs: { eraserNamespace: "cleaning" } },
  });
  expect(await helm(plane, "template", "keelson", CHART, "-n", "guard", `--values=${file}`)).toContain(
    "--eraserNamespace=cleaning",
  );
  const namesOf = async (apiVersion, kind) =>
    (await plane.api.list(target(apiVersion, kind, "", "guard"))).map(({ metadata }) => metadata.name);
  expect(await namesOf("v1", "Secret")).toEqual(["cosign", "own", "registry", "scanner"]);
  expect(await namesOf("kyverno.io/v2", "PolicyException")).toEqual(["old-app"]);
  expect((await plane.api.get(secret("scanner", "guard"))).metadata.labels).toEqual({ team: "a" });
  const admission = plane.api.impersonating("system:serviceaccount:guard:keelson-admission-controller");
  await expect.poll(() => admission.get(secrets[1]), { timeout: 30_000 }).toBeDefined();
  await expect(admission.get(secrets[3])).rejects.toThrow("forbidden");

  await plane.api.patch(list, { data: { "a.json": '{"excluded":["app:2"]}' } });
  await plane.api.delete(target("kyverno.io/v2", "PolicyException", "old-app", "kyverno"));
  expect((await migrate("second.yaml")).stdout).toMatch(
    /Secret kyverno\/own is already in guard.*guard\/old-app is a copy of kyverno\/old-app, which is gone/s,
  );
  expect(await plane.api.get(configMap("spare", "guard"))).toMatchObject({
    metadata: { labels: list.metadata.labels },
    data: { "a.json": '{"excluded":["app:2"]}' },
  });
  expect(await migrate("third.yaml", `--write-values=${file}`)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("already exists"),
  });
});
