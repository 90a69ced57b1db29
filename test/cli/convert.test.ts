import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseYamlDocuments } from "../../src/values/yaml.ts";
import { workspace } from "./workspace.ts";

const policy = (name: string, match = "") => `apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: ${name}
spec:
  background: false
  rules:
  - name: team
    match:
      any:
      - resources:
          kinds: [Pod]${match}
    validate:
      message: A team is required.
      pattern:
        metadata:
          labels:
            team: "?*"
`;
const pod = (name: string, labels: object) =>
  `${JSON.stringify({ apiVersion: "v1", kind: "Pod", metadata: { name, labels }, spec: { containers: [{ name: "a", image: "a" }] } })}\n`;
const PODS = [pod("good", { team: "shop" }), pod("bad", {}), pod("excused", {})].join("---\n");
const EXCEPTION = `apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: excused, namespace: default}
spec:
  exceptions: [{policyName: teams, ruleNames: [team]}]
  match: {any: [{resources: {kinds: [Pod], names: [excused]}}]}
`;
const SUITE = `apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata: {name: teams}
policies: [../teams.yaml]
exceptions: [../exception.yaml]
resources: [pods.yaml]
results:
- {policy: teams, rule: team, kind: Pod, resources: [good], result: pass}
- {policy: teams, rule: team, kind: Pod, resources: [bad], result: fail}
- {policy: teams, rule: team, kind: Pod, resources: [excused], result: skip}
`;

test("prints only the CEL policy, and says how it was checked", () => {
  const { keelson } = workspace({ "teams.yaml": policy("teams"), "pods.yaml": PODS });
  const { status, stdout, stderr } = keelson("convert teams.yaml --check-with pods.yaml");
  expect(status).toBe(0);
  expect(parseYamlDocuments(stdout)).toMatchObject([{ kind: "ValidatingPolicy", metadata: { name: "teams" } }]);
  expect(stderr).toMatch(
    /agreed on \d+ requests derived from the policies, and on 3 real objects. That is evidence, not proof/,
  );
});

test("a folder is mirrored with its exceptions and suites, and a declined policy spares the others", () => {
  const { keelson, folder } = workspace({
    "in/teams.yaml": policy("teams"),
    "in/exception.yaml": EXCEPTION,
    "in/roles.yaml": policy("roles", "\n        clusterRoles: [admin]"),
    "in/.kyverno-test/kyverno-test.yaml": SUITE,
    "in/.kyverno-test/pods.yaml": PODS,
  });
  const { status, stderr } = keelson("convert in -o out");
  expect(status).toBe(1);
  expect(stderr).toContain("in/roles.yaml:13: declined: CEL policies cannot match on clusterRoles");
  expect(stderr).toContain("Converted 1 test suite, and left 0.");
  expect(existsSync(join(folder, "out/roles.yaml"))).toBe(false);
  expect(readFileSync(join(folder, "out/.kyverno-test/kyverno-test.yaml"), "utf8")).toContain(
    "isValidatingPolicy: true",
  );
  expect(keelson("test out")).toMatchObject({ status: 0, stdout: expect.stringContaining("3 tests passed") });
  expect(keelson("lint out").status).toBe(0);
});

test("an object that a suite expects after several rules is expected of the last one's policy", () => {
  const labelling = (key: string) =>
    `{name: ${key}, match: {any: [{resources: {kinds: [Pod]}}]}, mutate: {patchStrategicMerge: {metadata: {labels: {${key}: x}}}}}`;
  const { keelson, write } = workspace({
    "in/two.yaml": `apiVersion: kyverno.io/v1\nkind: ClusterPolicy\nmetadata: {name: two}\nspec: {rules: [${labelling("a")}, ${labelling("b")}]}`,
    "in/pod.yaml": pod("p", {}),
    "in/patched.yaml": pod("p", { a: "x", b: "x" }),
    "in/kyverno-test.yaml": `${SUITE.split("policies")[0]}policies: [two.yaml]\nresources: [pod.yaml]
results: [{policy: two, rule: a, kind: Pod, resources: [p], patchedResources: patched.yaml, result: pass}]`,
  });
  expect(keelson("convert in -o out").status).toBe(0);
  expect(keelson("test out")).toMatchObject({ status: 0, stdout: expect.stringContaining("2 tests passed") });
  write("out/patched.yaml", pod("p", { a: "wrong", b: "x" }));
  expect(keelson("test out").status).toBe(1);
});

test("a CRD gives a custom kind its plural, and spares the tests of type", () => {
  const openAPIV3Schema = {
    type: "object",
    properties: { spec: { type: "object", properties: { name: { type: "string" } } } },
  };
  const { keelson } = workspace({
    "mice.yaml": policy("mice")
      .replace("[Pod]", "[Mouse]")
      .replace(/metadata:\s+labels:\s+team/, "spec:\n          name"),
    "crd.json": JSON.stringify({
      apiVersion: "apiextensions.k8s.io/v1",
      kind: "CustomResourceDefinition",
      metadata: { name: "mice.example.com" },
      spec: {
        ...{ group: "example.com", scope: "Namespaced", names: { kind: "Mouse", plural: "mice" } },
        versions: [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema } }],
      },
    }),
  });
  const [guessed, known] = [keelson("convert mice.yaml"), keelson("convert mice.yaml --crd crd.json")];
  expect(guessed.stderr).toContain("The plural of Mouse is taken to be mouses");
  expect(guessed.stdout).toContain("type(");
  expect(known.stdout).toContain("resources: [mice]");
  expect(known.stdout).not.toContain("type(");
  expect(keelson("convert mice.yaml --crd mice.yaml")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("no CustomResourceDefinition was found in mice.yaml"),
  });
});

test("no input is overwritten", () => {
  const { keelson, folder } = workspace({ "in/teams.yaml": policy("teams") });
  expect(keelson("convert in -o in")).toMatchObject({ status: 2, stderr: expect.stringContaining("exists already") });
  expect(readFileSync(join(folder, "in/teams.yaml"), "utf8")).toBe(policy("teams"));
});

test("malformed input, and input without a legacy policy, exit 2", () => {
  const { keelson } = workspace({ "broken.yaml": "kind: [\n", "pods.yaml": PODS });
  expect(keelson("convert broken.yaml")).toMatchObject({
    status: 2,
    stdout: "",
    stderr: expect.stringMatching(/broken.yaml:\d/),
  });
  expect(keelson("convert pods.yaml")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("no legacy policy"),
  });
});

const CONFIG_MAPS = { any: [{ resources: { kinds: ["ConfigMap"] } }] };
const documents = (...all: object[]) => all.map((each) => `${JSON.stringify(each)}\n`).join("---\n");
const configMap = (namespace: string) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "c", namespace } });
const withRules = (name: string, rules: object[], namespace?: string) => ({
  apiVersion: "kyverno.io/v1",
  kind: namespace ? "Policy" : "ClusterPolicy",
  metadata: { name, namespace },
  spec: { background: false, rules },
});
const refusing = (name: string, namespace?: string) =>
  withRules(name, [{ name: "r", match: CONFIG_MAPS, validate: { message: "no", deny: {} } }], namespace);
const excusing = (name: string, policies: string[], rule = "r") => ({
  apiVersion: "kyverno.io/v2",
  kind: "PolicyException",
  metadata: { name, namespace: "ops" },
  spec: { exceptions: policies.map((policyName) => ({ policyName, ruleNames: [rule] })), match: CONFIG_MAPS },
});
const setting = (name: string, match: object = CONFIG_MAPS) => ({
  name,
  match,
  mutate: { patchStrategicMerge: { data: { last: name } } },
});

test("an exception to a namespaced policy does not excuse its namesake in another namespace", () => {
  const { keelson } = workspace({
    "in.yaml": documents(refusing("p", "prod"), refusing("p", "dev"), excusing("e", ["prod/p"])),
    "prod.yaml": documents(configMap("prod")),
    "dev.yaml": documents(configMap("dev")),
  });
  expect(keelson("convert in.yaml -o out").status).toBe(0);
  expect(keelson("apply out -r prod.yaml").status).toBe(0);
  expect(keelson("apply out -r dev.yaml").status).toBe(1);
});

test("no two converted exceptions share a name", () => {
  const { keelson } = workspace({
    "namesakes.yaml": documents(refusing("p", "prod"), refusing("p", "dev"), excusing("e", ["prod/p", "dev/p"])),
    "clash.yaml": documents(refusing("p"), refusing("q"), excusing("e", ["p", "q"]), excusing("e-p", ["q"])),
  });
  expect(parseYamlDocuments(keelson("convert namesakes.yaml").stdout).slice(2)).toMatchObject([
    { metadata: { name: "e-prod-p" } },
    { metadata: { name: "e-dev-p" } },
  ]);
  expect(keelson("convert clash.yaml")).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("PolicyException ops/e-p would stand for two exceptions"),
  });
});

test("an exception that excuses nothing, and a CEL policy of the result's name, are pointed out", () => {
  const { keelson, write } = workspace({ "in.yaml": documents(refusing("p"), excusing("e", ["p"], "typo")) });
  const first = keelson("convert in.yaml");
  expect(first.stderr).toContain("PolicyException ops/e excuses nothing");
  write("cel.yaml", first.stdout);
  expect(keelson("convert in.yaml cel.yaml").stderr).toContain("ValidatingPolicy p is also at cel.yaml:1");
});

test("a rule with a match condition still mutates before the rules after it in a cluster", () => {
  const named = { any: [{ resources: { kinds: ["ConfigMap"], names: ["c*"] } }] };
  const { keelson } = workspace({
    "in.yaml": documents(withRules("p", [setting("a", named), setting("b")])),
    "map.yaml": documents(configMap("prod")),
  });
  expect(keelson("convert in.yaml -o out").status).toBe(0);
  const { stdout, stderr } = keelson("apply out -r map.yaml");
  expect(stdout).toContain("last: b");
  expect(stderr).not.toContain("order of mutations");
});

test("says which policies will mutate in another order", () => {
  const secrets = { any: [{ resources: { kinds: ["Secret"] } }] };
  const byRole = { any: [{ ...CONFIG_MAPS.any[0], clusterRoles: ["admin"] }] };
  const { keelson } = workspace({
    "add.yaml": documents(withRules("add", [setting("x"), setting("y")])),
    "renamed.yaml": documents(withRules("add-defaults", [setting("r")])),
    "declined.yaml": documents(withRules("stays", [setting("r", byRole)])),
    "harmless.yaml": documents(withRules("add-other", [setting("r", secrets)]), withRules("later", [setting("r")])),
  });
  expect(keelson("convert add.yaml renamed.yaml declined.yaml").stderr).toContain(
    "add mutated before add-defaults, stays, and now does so later.",
  );
  expect(keelson("convert add.yaml harmless.yaml").stderr).not.toContain("another order");
});

test("a rule on a connection and on another kind is converted", () => {
  const match = { any: [{ resources: { kinds: ["Pod/exec", "Deployment/scale"] } }] };
  const validate = { failureAction: "Enforce", message: "no", deny: {} };
  const { keelson } = workspace({ "in.yaml": documents(withRules("p", [{ name: "r", match, validate }])) });
  expect(keelson("convert in.yaml").status).toBe(0);
});

test("a JSON file is converted to JSON", () => {
  const { keelson, folder } = workspace({ "in.json": documents(withRules("p", [setting("a"), setting("b")])) });
  expect(keelson("convert in.json -o out").status).toBe(0);
  expect(JSON.parse(readFileSync(join(folder, "out/in.json"), "utf8")).items).toHaveLength(2);
  expect(keelson("lint out")).toMatchObject({ status: 0, stdout: expect.stringContaining("2 documents") });
});

test("a real object counts once, and a comparison that cannot happen is an error", () => {
  const { keelson } = workspace({
    "in.yaml": documents(refusing("p"), refusing("q")),
    "map.yaml": documents(configMap("prod")),
    "empty.yaml": "",
  });
  expect(keelson("convert in.yaml --check-with map.yaml").stderr).toContain("and on 1 real object.");
  for (const flags of ["--check-with empty.yaml", "--context prod"])
    expect(keelson(`convert in.yaml ${flags}`)).toMatchObject({ status: 2, stdout: "" });
});
