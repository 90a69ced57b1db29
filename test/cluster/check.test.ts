import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { MANIFESTS } from "../../src/manifests/files.ts";
import { loadManifests, readManifests } from "../../src/manifests/resources.ts";
import { isPolicyLike } from "../../src/offline/project/foreign.ts";
import { formatObjects } from "../../src/output/objects.ts";
import { schemaFromCrd } from "../../src/schemas/builtin.ts";
import { withServerDefaults } from "../../src/schemas/defaults/server.ts";
import { findKind } from "../../src/schemas/kinds.ts";
import { findOwnKind } from "../../src/schemas/own/catalog.ts";
import { forEachConcurrently } from "../../src/support/concurrently.ts";
import { parseApiVersion } from "../../src/values/api-version.ts";
import { withValueAtPath } from "../../src/values/field-path.ts";
import {
  isArray,
  isObject,
  type Json,
  type JsonObject,
  jsonEquals,
  objectAt,
  stringAt,
} from "../../src/values/json.ts";
import { canonicalJson } from "../../src/values/json-text.ts";
import { matchesWildcard } from "../../src/values/wildcard.ts";
import { parseYamlDocuments } from "../../src/values/yaml.ts";
import { POLICY, ROOT, workspace } from "../cli/workspace.ts";
import { ApiFailure, target } from "../support/api.ts";
import type { ControlPlane } from "../support/control-plane.ts";
import { corpusPath } from "../support/corpus.ts";
import { runKeelson, serveKeelson, startCluster } from "../support/keelson.ts";
import { KUBERNETES_MINOR } from "../support/programs.ts";
import { waitUntil } from "../support/wait.ts";

let plane: ControlPlane;
let corpus: JsonObject[];

beforeAll(async () => {
  // This blocks, and the server would close a connection that stood idle meanwhile.
  corpus = existsSync(corpusPath()) ? corpusObjects() : [];
  plane = await startCluster({ controllerManager: ["deployment", "replicaset", "statefulset", "job"] });
});
afterAll(() => plane?.stop());

/** The rows of the page's table of what `check` lacks, so that the page cannot fall behind. */
function documentedGaps(): { readonly kinds: string[]; readonly fields: string[] }[] {
  const [, section = ""] =
    /### Defaults that it lacks\n([\s\S]*?)\n#/.exec(readFileSync(join(ROOT, "docs/check.md"), "utf8")) ?? [];
  return [...section.matchAll(/^\| (.*?) +\| (`.*?) +\|/gm)].map(([, kinds = "", fields = ""]) => ({
    kinds: kinds.split(", "),
    fields: fields.replaceAll("`", "").split(", "),
  }));
}

/** The plain values that differ, and the empty maps and lists, as `spec.ports[].port`. */
function differences(ours: Json | undefined, theirs: Json | undefined, path = ""): string[] {
  if (jsonEquals(ours, theirs)) return [];
  const [one, other] = [ours ?? (isArray(theirs) ? [] : {}), theirs ?? (isArray(ours) ? [] : {})];
  let found: string[] = [];
  if (isArray(one) && isArray(other))
    found = [...(one.length > other.length ? one : other).keys()].flatMap((at) =>
      differences(one[at], other[at], `${path}[]`),
    );
  if (isObject(one) && isObject(other))
    found = Object.keys({ ...one, ...other }).flatMap((key) =>
      differences(one[key], other[key], path ? `${path}.${key}` : key),
    );
  return found.length > 0 ? found : [path];
}

/** How many of the objects the server accepts, and each difference that the page does not list, with an example. */
async function compare(
  objects: readonly JsonObject[],
  crd?: JsonObject,
): Promise<{ accepted: number; unlisted: Record<string, string> }> {
  const gaps = documentedGaps();
  const unlisted: Record<string, string> = {};
  let accepted = 0;
  await forEachConcurrently(objects, 8, async (written) => {
    const kind = String(written.kind);
    const isNamespaced = findKind(String(written.apiVersion), kind)?.namespaced ?? true;
    const object = withValueAtPath(written, ["metadata", "namespace"], isNamespaced ? "default" : undefined);
    const theirs = await plane.api
      .create(object, { dryRun: "All", fieldValidation: "Ignore" })
      .catch((error: unknown) => {
        if (!(error instanceof ApiFailure)) throw error;
      });
    if (!theirs) return;
    accepted++;
    const ours = withServerDefaults(object, crd && kind === "Widget" ? schemaFromCrd(crd, "v1") : undefined);
    const listed = gaps
      .filter(({ kinds }) => kinds.includes(kind) || kinds.includes("any"))
      .flatMap(({ fields }) => fields);
    for (const path of differences(ours, theirs))
      if (!listed.some((field) => ["", ".*", "[]*"].some((rest) => matchesWildcard(field + rest, path))))
        unlisted[`${kind} ${path}`] ??= canonicalJson(object).slice(0, 400);
  });
  return { accepted, unlisted };
}

// The defaults are those of one version of Kubernetes.
const hasOtherDefaults = KUBERNETES_MINOR !== 34;

test.skipIf(hasOtherDefaults)("server defaults give what a dry run on the API server gives", async () => {
  const objects = loadManifests([join(import.meta.dirname, "check-samples.yaml")]).map(({ value }) => value);
  const crd = objects.find(({ kind }) => kind === "CustomResourceDefinition") ?? {};
  expect(await compare([crd])).toEqual({ accepted: 1, unlisted: {} });
  await plane.installCrds([crd]);
  await plane.api.create(target("v1", "ServiceAccount", "web", "default"));
  expect(
    await compare(
      objects.filter((object) => object !== crd),
      crd,
    ),
  ).toEqual({ accepted: objects.length - 1, unlisted: {} });
  expect(differences({ a: [{ b: 1 }], c: {} }, { a: [{ b: 2 }] })).toEqual(["a[].b", "c"]);
});

/** The distinct objects of built-in kinds: every tenth, unless KEELSON_WHOLE_CORPUS is set. */
function corpusObjects(): JsonObject[] {
  const distinct = new Map<string, JsonObject>();
  for (const { value } of readManifests(
    [corpusPath()],
    { onProblem: () => {} },
    { ...MANIFESTS, entersHidden: true },
  )) {
    const [apiVersion, kind] = [String(value.apiVersion), String(value.kind)];
    if (findKind(apiVersion, kind) && !isPolicyLike(value) && !findOwnKind(parseApiVersion(apiVersion).group, kind))
      distinct.set(canonicalJson(withValueAtPath(value, ["metadata", "name"], "")), value);
  }
  return [...distinct.values()].filter((_, index) => process.env.KEELSON_WHOLE_CORPUS || index % 10 === 0);
}

test.skipIf(hasOtherDefaults || !existsSync(corpusPath()))("and so they do for the corpus's resources", async () => {
  const { accepted, unlisted } = await compare(corpus);
  console.log(`the API server accepted ${accepted} of ${corpus.length} distinct resources`);
  expect(unlisted).toEqual({});
  expect(accepted).toBeGreaterThan(corpus.length / 2);
});

test.skipIf(!existsSync(corpusPath())).each(["", " --unsafe"])(
  "the API server still accepts the Pods that fix%s has edited",
  async (flag) => {
    const acceptedOf = async (objects: readonly JsonObject[]): Promise<JsonObject[]> => {
      const accepted: JsonObject[] = [];
      await forEachConcurrently(objects, 8, (object) =>
        plane.api.create(object, { dryRun: "All" }).then(
          () => accepted.push(object),
          () => {},
        ),
      );
      return accepted;
    };
    const pods = corpus
      .filter(({ kind }) => kind === "Pod")
      .map((each) => withValueAtPath(each, ["metadata", "namespace"], "default"));
    const before = await acceptedOf(pods);
    const { folder, read } = workspace({ "r.yaml": formatObjects(before, "yaml") });
    const args = [...`fix --builtin pod-security/restricted${flag} -r`.split(" "), join(folder, "r.yaml")];
    expect((await runKeelson(plane, args)).stdout).toMatch(/\d\d edits made/);
    const after = parseYamlDocuments(read("r.yaml")).filter(isObject);
    const accepted = await acceptedOf(after);
    expect(after.filter((object) => !accepted.includes(object))).toEqual([]);
    expect(after).toHaveLength(before.length);
  },
);

const CEL_POLICY = `apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: no-host-cel}
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
  validations: [{expression: "!object.spec.?hostNetwork.orValue(false)"}]
`;

function workload(kind: string, name: string, app = name): JsonObject {
  const spec = {
    hostNetwork: true,
    containers: [{ name: "app", image: "app:1" }],
    ...(kind === "Job" && { restartPolicy: "Never" }),
  };
  const template = { metadata: { labels: { app } }, spec };
  return {
    ...target(kind === "Job" ? "batch/v1" : "apps/v1", kind, name, "shop"),
    spec: { template, ...(kind !== "Job" && { selector: { matchLabels: { app } } }) },
  };
}

test("generated exceptions let a workload's Pods in, in both dialects, and no other's", async () => {
  const { api } = plane;
  const workloads = [workload("Deployment", "agent"), workload("StatefulSet", "store"), workload("Job", "once")];
  const policies = `${POLICY}---\n${CEL_POLICY}`;
  const { stdout } = workspace({ "p.yaml": policies, "r.json": JSON.stringify(workloads) }).keelson(
    "apply p.yaml -r r.json --generate-exceptions",
  );
  await api.create(target("v1", "Namespace", "shop"));
  await waitUntil("the ServiceAccount", () => api.get(target("v1", "ServiceAccount", "default", "shop")));
  for (const policy of parseYamlDocuments(policies).filter(isObject)) await api.create(policy);
  for (const exception of parseYamlDocuments(stdout).filter(isObject))
    await api.create(withValueAtPath(exception, ["metadata", "namespace"], "keelson"));
  await serveKeelson(plane, {
    roles: "admission",
    args: ["--enable-policy-exception", "--exception-namespace", "keelson"],
  });

  const denial = (object: JsonObject): Promise<string> => api.create(object, { dryRun: "All" }).then(() => "", String);
  const podOf = (generateName: string, app: string): JsonObject => ({
    ...target("v1", "Pod"),
    metadata: { namespace: "shop", generateName, labels: { app } },
    spec: objectAt(workloads[0], "spec", "template", "spec") ?? {},
  });
  await waitUntil("the policies to be enforced", async () =>
    (await denial(podOf("stranger-", "stranger"))).includes("denied"),
  );
  for (const object of workloads) await api.create(object);
  await waitUntil("a Pod of each workload", async () => {
    const pods = await api.list(target("v1", "Pod", undefined, "shop"));
    return new Set(pods.map((each) => stringAt(each, "metadata", "labels", "app"))).size === workloads.length;
  });

  const strangers = [
    workload("Deployment", "agent-two", "agent"),
    podOf("agent-two-5d9c7b6f4-", "agent"),
    podOf("agent-two-", "two"),
  ];
  const deniedWith = (words: string) => async (): Promise<boolean> =>
    (await Promise.all(strangers.map(denial))).every((message) => message.includes(words));
  // Each policy alone, since either would hide what the other lets in.
  const [legacy = {}, cel = {}] = parseYamlDocuments(policies).filter(isObject);
  await api.delete(legacy);
  await waitUntil("the CEL policy to deny the strangers", deniedWith("no-host-cel"));
  await api.create(legacy);
  await api.delete(cel);
  await waitUntil("the legacy policy to deny the strangers", deniedWith("Keep off"));
});
