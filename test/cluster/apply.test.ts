import { generateKeyPairSync } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { target } from "../support/api.ts";
import type { ControlPlane } from "../support/control-plane.ts";
import { runKeelson, startCluster } from "../support/keelson.ts";

let plane: ControlPlane;

function policyOf(name: string, body: object) {
  const rules = [{ name: "r", match: { any: [{ resources: { kinds: ["Pod"] } }] }, ...body }];
  return { apiVersion: "kyverno.io/v1", kind: "ClusterPolicy", metadata: { name }, spec: { rules } };
}

function fileOf(policy: { metadata: { name: string } }): string {
  const path = join(plane.folder, `${policy.metadata.name}.json`);
  writeFileSync(path, JSON.stringify(policy));
  return path;
}

const requiresTeam = (failureAction: string) =>
  policyOf("team", { validate: { failureAction, pattern: { metadata: { labels: { team: "?*" } } } } });

async function applied(policy: object, ...flags: string[]) {
  const { stdout } = await runKeelson(plane, [
    "apply",
    fileOf(policy),
    "--cluster",
    "--output-format",
    "json",
    ...flags,
  ]);
  return JSON.parse(stdout).results.map(
    ({ resources: [{ namespace }], result, message }) => `${namespace} ${result} ${message}`,
  );
}

beforeAll(async () => {
  plane = await startCluster();
  for (const namespace of ["a", "b"]) {
    await plane.api.create(target("v1", "Namespace", namespace));
    await plane.api.create({ ...target("v1", "ServiceAccount"), metadata: { namespace, name: "default" } });
    await plane.api.create({
      ...target("v1", "Pod"),
      metadata: { namespace, name: "web" },
      spec: { containers: [{ name: "app", image: "127.0.0.1:1/app:1" }] },
    });
  }
});
afterAll(() => plane?.stop());

test("apply --cluster honours an installation's ConfigMap only when asked to", async () => {
  const data = { resourceFilters: "[*/*,b,*][*,b,*]", defaultRegistry: "mirror.test" };
  await plane.api.create({ ...target("v1", "ConfigMap"), metadata: { namespace: "a", name: "guard" }, data });
  const policy = policyOf("any", { validate: { message: "{{ image_normalize('app:1') }}", deny: {} } });
  expect(await applied(policy)).toEqual(["a fail docker.io/app:1", "b fail docker.io/app:1"]);
  expect(await applied(policy, "--installation", "guard", "--installation-namespace", "a")).toEqual([
    "a fail mirror.test/app:1",
  ]);
  expect(await runKeelson(plane, ["apply", fileOf(policy), "--cluster", "--installation", "guard"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("no ConfigMap guard/guard"),
  });
});

test("apply --cluster looks for pull Secrets in the installation's namespace", async () => {
  await plane.api.create({
    ...target("v1", "Secret"),
    metadata: { namespace: "b", name: "pull" },
    stringData: { ".dockerconfigjson": "not JSON" },
  });
  const publicKeys = generateKeyPairSync("ec", { namedCurve: "P-256" }).publicKey.export({
    type: "spki",
    format: "pem",
  });
  const attestors = [{ entries: [{ keys: { publicKeys, rekor: { ignoreTlog: true } } }] }];
  const policy = policyOf("signed", {
    verifyImages: [{ imageReferences: ["*"], imageRegistryCredentials: { secrets: ["pull"] }, attestors }],
  });
  expect((await applied(policy, "-n", "a")).join()).not.toContain("pull Secret pull");
  expect((await applied(policy, "-n", "a", "--installation-namespace", "b")).join()).toContain("pull Secret pull");
});

test("a stored exception that cannot be used stops apply --cluster-exceptions", async () => {
  const conditions = { all: [{ key: "{{ to_lowr('a') }}", operator: "Equals", value: "a" }] };
  const spec = {
    exceptions: [{ policyName: "team", ruleNames: ["r"] }],
    match: { any: [{ resources: { kinds: ["Pod"] } }] },
    conditions,
  };
  await plane.api.create({
    ...target("kyverno.io/v2", "PolicyException"),
    metadata: { namespace: "a", name: "broken" },
    spec,
  });
  expect(
    await runKeelson(plane, ["apply", fileOf(requiresTeam("Audit")), "--cluster", "--cluster-exceptions"]),
  ).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/PolicyException a\/broken cannot be used: spec.conditions.*to_lowr/),
  });
});

test("plan says what Enforce would newly deny, unless a mutation in force repairs it first", async () => {
  const planned = async () => {
    const [{ actions }] = JSON.parse(
      (await runKeelson(plane, ["plan", fileOf(requiresTeam("Enforce")), "-o", "json"])).stdout,
    );
    return actions.map(({ action, namespace }) => `${action} ${namespace}`);
  };
  await plane.api.create(requiresTeam("Audit"));
  expect(await planned()).toEqual(["deny a", "deny b"]);
  const mutate = { patchStrategicMerge: { metadata: { labels: { team: "t" } } } };
  await plane.api.create(policyOf("z-defaults", { mutate, exclude: { any: [{ resources: { namespaces: ["b"] } }] } }));
  expect(await planned()).toEqual(["deny b"]);
});

test("convert --cluster compares on stored objects, and so finds a plural that it guessed wrongly", async () => {
  expect(await runKeelson(plane, ["convert", fileOf(requiresTeam("Audit")), "--cluster"])).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/and on [1-9]\d* real objects/),
  });

  const openAPIV3Schema = { type: "object" };
  const crd = {
    ...target("apiextensions.k8s.io/v1", "CustomResourceDefinition", "mice.example.com"),
    spec: {
      ...{ group: "example.com", scope: "Cluster", names: { kind: "Mouse", plural: "mice" } },
      versions: [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema } }],
    },
  };
  await plane.api.create(crd);
  await plane.kubectl(["wait", "--for=condition=Established", "--timeout=60s", "crd/mice.example.com"]);
  const mouse = fileOf({ ...target("example.com/v1", "Mouse"), metadata: { name: "minnie" } });
  await expect.poll(() => plane.kubectl(["apply", "-f", mouse]), { timeout: 60_000 }).toMatchObject({ code: 0 });
  const match = { any: [{ resources: { kinds: ["Mouse"] } }] };
  const policy = fileOf(policyOf("mice", { match, validate: { pattern: { metadata: { name: "mickey" } } } }));
  expect(await runKeelson(plane, ["convert", policy, "--cluster"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("r by the original, and none by the conversion, on Mouse minnie"),
  });
  expect((await runKeelson(plane, ["convert", policy, "--cluster", "--crd", fileOf(crd)])).code).toBe(0);
});
