// Users' values, and an upgrade from the first release, on a real API server.
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { ROLES } from "../../src/names.ts";
import { configMap, installPolicies, legacyPolicy, pod, refusalOf, requireLabel } from "../support/admission.ts";
import { target } from "../support/api.ts";
import { CHART } from "../support/chart.ts";
import { nested, SAMPLES } from "../support/chart-samples.ts";
import { startControlPlane } from "../support/control-plane.ts";
import { corpusPath } from "../support/corpus.ts";
import { runDeployed } from "../support/deployed.ts";
import { helm, runJob } from "../support/helm.ts";
import { buildRelease, hasRelease } from "../support/released.ts";
import { pathsOf } from "../support/values-schema.ts";
import { waitUntil } from "../support/wait.ts";

const NAME = "{{ request.object.metadata.name }}";
const enforcing = legacyPolicy("team", "Pod", requireLabel("team"));
const generating = legacyPolicy("quota", "Namespace", {
  generate: {
    apiVersion: "v1",
    kind: "ConfigMap",
    name: "made",
    namespace: NAME,
    synchronize: true,
    data: { data: { for: NAME } },
  },
});
const standIn = (plural, kind) => ({
  ...target("apiextensions.k8s.io/v1", "CustomResourceDefinition", `${plural}.monitoring.coreos.com`),
  spec: {
    group: "monitoring.coreos.com",
    scope: "Namespaced",
    names: { plural, kind },
    versions: [
      {
        name: "v1",
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } },
      },
    ],
  },
});

let plane;
let servers = [];
let installed = { name: "keelson", namespace: "keelson" };

function valuesFile(values) {
  writeFileSync(join(plane.folder, "values.json"), JSON.stringify(values));
  return `--values=${join(plane.folder, "values.json")}`;
}

async function generatedIn(name) {
  await plane.api.create(target("v1", "Namespace", name));
  return waitUntil(`an object in ${name}`, () => plane.api.get(configMap("made", name)));
}

beforeAll(async () => {
  plane = await startControlPlane({ controllerManager: ["clusterrole-aggregation"] });
  await plane.installCrds([standIn("servicemonitors", "ServiceMonitor"), standIn("prometheusrules", "PrometheusRule")]);
  for (const name of ["keelson", "moved"]) await plane.api.create(target("v1", "Namespace", name));
});

afterEach(async () => {
  if (servers.length === 0) return;
  await Promise.all(servers.map(({ daemon }) => daemon.stop("SIGKILL")));
  await Promise.all([
    helm(plane, "uninstall", "keelson", "-n", "keelson"),
    runJob(plane, installed.namespace, `${installed.name}-uninstall`),
  ]);
  for (const policy of [enforcing, generating]) await plane.api.delete(policy);
  servers = [];
});

afterAll(() => plane?.stop());

test.skipIf(!(await hasRelease()))("an upgrade from the first release, and a rollback, fail no request", async () => {
  const released = await buildRelease();
  const ignored = valuesFile({ admissionController: { replica: 5, networkPolicy: { enabled: true } } });
  await helm(plane, "install", "keelson", released.chart, "-n", "keelson", ignored);
  // As if the image were newer than the chart: init then has a CRD to update.
  const crd = target("apiextensions.k8s.io/v1", "CustomResourceDefinition", "clusterpolicies.kyverno.io");
  await plane.api.patch(crd, [{ op: "remove", path: "/spec/versions/0/additionalPrinterColumns" }], { type: "json" });
  const roles = ["admission", "admission", "background"];
  const start = (role, binary) => runDeployed(plane, role, { binary, args: ["--shutdown-delay=1"] });
  await plane.routeService("keelson", "keelson-svc", () => servers.slice(0, 2).map(({ webhookPort }) => webhookPort));
  for (const role of roles) servers.push(await start(role, released.binary));
  await installPolicies(plane, enforcing, generating);
  const made = [await generatedIn("before")];

  const outcomes = new Set();
  let isLoaded = true;
  const load = (async () => {
    for (; isLoaded; await pause(20)) {
      outcomes.add(`good: ${await refusalOf(plane, pod("p", "default", { team: "a" }))}`);
      outcomes.add(`bad: ${(await refusalOf(plane, pod("p"))).includes("needs team")}`);
    }
  })();
  const roll = async (stage, binary) => {
    for (const [index, role] of roles.entries()) {
      const old = servers[index];
      servers[index] = await start(role, binary);
      await old.daemon.stop();
      made.push(await generatedIn(`${stage}-${index}`));
    }
  };
  try {
    // init works once for each image.
    const notes = await helm(plane, "upgrade", "keelson", CHART, "-n", "keelson", ignored, "--set=image.tag=next");
    expect(notes).toMatch(/WARNING.*\n {2}admissionController\.replica: there is no such key/);
    expect(notes).toMatch(/now take effect.*\n {2}admissionController\.networkPolicy\.enabled\n/);
    await roll("upgraded");
    await helm(plane, "rollback", "keelson", "1", "-n", "keelson");
    await roll("rolled-back", released.binary);
  } finally {
    isLoaded = false;
    await load;
  }
  expect([...outcomes].sort()).toEqual(["bad: true", "good: "]);
  for (const object of made) expect((await plane.api.get(object)).metadata).toEqual(object.metadata);
});

const upstream = ["kyverno", "eraser"].map((product) => corpusPath(`charts/${product}/values.yaml`));
const accounts = Object.fromEntries(ROLES.map((role) => [`${role}Controller.rbac.serviceAccount.name`, `as-${role}`]));
const everyKey = nested({ ...SAMPLES.together, ...accounts }, (key) =>
  key.startsWith("ROLE") ? pathsOf(key).slice(0, 1) : pathsOf(key),
);

test.for([
  ["Kyverno's and Eraser's values", upstream, { imagesController: { enabled: true } }, "keelson", "keelson"],
  ["values with every key changed", [], everyKey, "guard", "moved"],
])("%s install, and each role runs as it was rendered", async ([, files, values, name, namespace], { skip }) => {
  if (!files.every((file) => existsSync(file))) skip("the corpus is absent");
  installed = { name, namespace };
  await helm(
    plane,
    "install",
    "keelson",
    CHART,
    "-n",
    "keelson",
    ...files.map((file) => `--values=${file}`),
    valuesFile(values),
  );
  for (const { spec } of await plane.api.list(target("apps/v1", "Deployment", "", namespace)))
    await plane.api.create({ ...target("v1", "Pod", "p", namespace), spec: spec.template.spec }, { dryRun: "All" });
  await plane.routeService(namespace, `${name}-svc`, () => servers.slice(0, 1).map(({ webhookPort }) => webhookPort));
  for (const role of ROLES) servers.push(await runDeployed(plane, role, installed));
  await installPolicies(plane, enforcing, generating);
  expect(await refusalOf(plane, pod("p"))).toContain("needs team");
  await generatedIn(`under-${name}`);
  for (const { daemon } of servers) await waitUntil("the role to lead", () => daemon.log().includes("leading"));
  const complaints = servers
    .flatMap(({ daemon }) => daemon.log().split("\n"))
    .filter((line) => /forbidden|\bERROR\b|"level":"error"/.test(line));
  expect(complaints).toEqual([]);
});
