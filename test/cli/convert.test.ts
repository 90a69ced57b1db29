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
