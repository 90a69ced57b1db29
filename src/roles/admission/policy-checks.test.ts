import { beforeAll, describe, expect, test } from "vitest";
import { celPolicy, legacyPolicy, requireLabel } from "../../../test/support/admission.ts";
import { rolesTest, startRoles } from "../../../test/support/roles.ts";
import { loadPolicy } from "../../evaluate/policy-loader.ts";

let roles;
beforeAll(async () => {
  const started = await startRoles({
    roles: ["admission"],
    enablePolicyException: true,
    exceptionNamespace: ["keelson"],
  });
  ({ roles } = started);
  return started.stop;
});

const team = requireLabel("team");
const kinds = (...names) => ({ ...team, match: { any: [{ resources: { kinds: names } }] } });
const broken = legacyPolicy("p", "Pod", {
  validate: { deny: { conditions: { all: [{ key: "{{ to_lowr(@) }}", operator: "Equals", value: "a" }] } } },
});
const calling = { ...team, context: [{ name: "x", apiCall: { service: { url: "https://service.invalid" } } }] };
const byUser = { validate: { message: "{{ request.userInfo.username }}", pattern: { a: "b" } } };

describe("a policy", () => {
  test.each([
    ["that is sound", legacyPolicy("p", "Pod", team)],
    ["on every kind", legacyPolicy("p", "*", team, { background: false }, "default")],
    ["of the cluster that calls a service", legacyPolicy("p", "Pod", calling)],
    ["that reads the requester at admission only", legacyPolicy("p", "Pod", byUser, { background: false })],
  ])("%s is let in", async (_, policy) => {
    expect(await roles.admit(policy)).toEqual({ warnings: [], object: policy });
  });

  test.each([
    ["that does not compile", broken, /spec\.rules\[0\]\.validate\.deny.*to_lowr/s],
    [
      "whose only kind is not served and has no API group",
      legacyPolicy("p", "Pood", team),
      /kinds Pood: the cluster does not serve it \(rule rule\)\. If its CRD comes later, write GROUP\/VERSION\/Pood$/,
    ],
    [
      "of a namespace on a cluster-wide kind",
      legacyPolicy("p", "Node", team, {}, "default"),
      "rule rule: Forbidden: Cluster type resource 'Node' is not allowed in a namespaced policy",
    ],
    [
      "of a namespace that calls a service (G9)",
      legacyPolicy("p", "Pod", calling, {}, "default"),
      "HTTP calls are not allowed",
    ],
    ["that would scan with no requester to read", legacyPolicy("p", "Pod", byUser), /background/],
  ])("%s is refused", async (_, policy, denial) => {
    expect((await roles.admit(policy)).denial).toMatch(denial);
  });

  test.each([[["Pod"]], [[]]])("that names %j and a kind yet to be installed gets a warning", async (served) => {
    const policy = legacyPolicy("p", "", kinds(...served, "example.com/v1/Widget"));
    expect(await roles.admit(policy)).toEqual({
      warnings: [expect.stringContaining("example.com/v1/Widget")],
      object: policy,
    });
  });

  test("in CEL has its errors repeated as warnings, as in Kyverno", async () => {
    const { denial, warnings } = await roles.admit(
      celPolicy("ValidatingPolicy", "p", "pods", { validations: [{ expression: "1 +" }] }),
    );
    expect(denial).toContain("spec.validations[0].expression");
    expect(warnings).toEqual([expect.stringContaining("spec.validations[0].expression")]);
  });

  test("that has no mutation yet gets a warning", async () => {
    const policy = celPolicy("MutatingPolicy", "p", "pods", {});
    expect(await roles.admit(policy)).toEqual({ warnings: [expect.stringContaining("no mutation")], object: policy });
  });

  test("that deletes on a schedule must name its resources", async () => {
    const policy = { ...celPolicy("DeletingPolicy", "p", "pods", {}), spec: { schedule: "0 0 * * *" } };
    expect((await roles.admit(policy)).denial).toContain("spec.matchConstraints: Required value");
  });

  test("that is stored and broken can be labelled and deleted, but not edited into another broken one", async () => {
    const update = (change) => roles.admit({ ...broken, ...change }, { operation: "UPDATE", oldObject: broken });
    const autogen = { "pod-policies.kyverno.io/autogen-controllers": "none" };
    expect((await update({ metadata: { name: "p", labels: { a: "b" } } })).denial).toBeUndefined();
    expect((await roles.admit(broken, { operation: "DELETE" })).denial).toBeUndefined();
    expect((await update({ spec: { ...broken.spec, background: false } })).denial).toContain("to_lowr");
    expect((await update({ metadata: { name: "p", annotations: autogen } })).denial).toContain("to_lowr");
  });
});

describe("a legacy rule", () => {
  const pods = (resources = {}, filter = {}) => ({ any: [{ resources: { kinds: ["Pod"], ...resources }, ...filter }] });
  const given = (key, operator, value) => ({ preconditions: { all: [{ key, operator, value }] } });
  const overrides = (enforced, audited) => [
    { action: "Enforce", namespaces: [enforced] },
    { action: "Audit", namespaces: [audited] },
  ];
  const overridden = (...names) => ({ validate: { ...team.validate, failureActionOverrides: overrides(...names) } });
  const policyOf = (rule, spec = {}, namespace = "") =>
    legacyPolicy("p", "Pod", { ...team, ...rule }, { background: false, ...spec }, namespace);

  const anyKind = { any: [{ resources: { kinds: ["*"] } }] };
  const denying = { list: "request.object.spec.containers", deny: {} };
  const variable = { value: "a" };
  const only = (body) => legacyPolicy("p", "Pod", body, { background: false });
  const patching = (operation) => only({ mutate: { patchesJson6902: `[${operation}]` } });
  const verifying = (entry) => only({ verifyImages: [{ imageReferences: ["*"], ...entry }] });

  test.each([
    ["variables in match", policyOf({ match: pods({ names: ["{{ request.name }}"] }) })],
    ["variables in exclude", policyOf({ exclude: pods({ names: ["{{ request.name }}"] }) })],
    ["Filtering namespaces", policyOf({ match: pods({ namespaces: ["default"] }) }, {}, "default")],
    ["namespace:name", policyOf({ match: pods({}, { roles: ["editor"] }) })],
    ["matching an empty set", policyOf({ exclude: pods() })],
    ["unknown value 'create'", policyOf(given("{{ request.operation }}", "Equals", "create"))],
    ["unknown value 'PATCH'", policyOf(given("{{request.operation}}", "AnyIn", ["CREATE", "PATCH"]))],
    ["only string values", policyOf({ validate: { pattern: { metadata: { labels: { a: true } } } } })],
    ["imageExtractors", policyOf({ imageExtractors: { Pod: [{ path: "/a" }] } })],
    ["not allowed in background mode", policyOf({ match: anyKind }, { background: true })],
    ["does not support rule type", policyOf({ match: anyKind, validate: { foreach: [denying] } })],
    ["only deal with the metadata", policyOf({ match: anyKind, validate: { pattern: { spec: { a: "b" } } } })],
    ["in a kind block", policyOf({ match: { any: [{ resources: { namespaces: ["a"] } }] } })],
    ["not specified in selector", policyOf({ match: pods({ selector: {} }) })],
    ["a namespace is required", policyOf({ context: [{ name: "c", configMap: { name: "a" } }] })],
    ["pre-defined variable", policyOf({ context: [{ name: "images.a", variable }] })],
    ["bad image", policyOf({ context: [{ name: "c", imageRegistry: { reference: "A B" } }] })],
    [
      "with validate.cel",
      policyOf({ context: [{ name: "c", variable }], validate: { cel: { expressions: [{ expression: "true" }] } } }),
    ],
    ["lacks its `key` or its `value`", policyOf(given("a", "Equals", null))],
    ["the operator equals is invalid", policyOf(given("a", "equals", "a"))],
    ["unsupported anchor +(a)", policyOf({ validate: { pattern: { "+(a)": "b" } } })],
    ["existence anchor ^(a)", policyOf({ validate: { anyPattern: [{ "^(a)": "b" }] } })],
    ["only one of pattern", policyOf({ validate: { foreach: [{ ...denying, pattern: { a: "b" } }] } })],
    ["needs a value", patching("{op: add, path: /a}")],
    ["unexpected kind of operation", patching("{op: put, path: /a, value: 1}")],
    ["variables are forbidden in the path", patching('{op: remove, path: "/{{ request.name }}"}')],
    ["mutateDigest must be set to false", verifying({})],
    ["conflicting namespaces: 'a*'", policyOf(overridden("a*", "ab"))],
    ["conflicting namespaces: 'ab'", policyOf({}, { validationFailureActionOverrides: overrides("ab", "a*") })],
  ])("is refused with %j, though it would run if it were stored", async (denial, policy) => {
    expect((await roles.admit(policy)).denial).toContain(denial);
    expect(loadPolicy(policy).compiled).toBeDefined();
  });

  test.each([
    ["excludes a part of what it matches", policyOf({ exclude: pods({ names: ["a"] }) })],
    ["filters namespaces for the whole cluster", policyOf({ match: pods({ namespaces: ["a"] }) })],
    ["names a role in full", policyOf({ match: pods({}, { roles: ["a:editor"] }) })],
    ["compares the operation with a variable", policyOf(given("{{request.operation}}", "Equals", "{{request.name}}"))],
    ["checks the labels of any kind", policyOf({ match: anyKind })],
    [
      "reads a ConfigMap of its own namespace",
      policyOf({ context: [{ name: "c", configMap: { name: "a" } }] }, {}, "default"),
    ],
    ["patches with a variable's value", patching('{op: add, path: /a, value: "{{ request.name }}"}')],
    ["pins the digests that it enforces", verifying({ failureAction: "Enforce" })],
    ["overrides separate namespaces", policyOf(overridden("a*", "b"))],
    [
      "denies on a status",
      policyOf({
        validate: { deny: { conditions: [{ key: "{{ request.object.status }}", operator: "Equals", value: "a" }] } },
      }),
    ],
  ])("that %s is let in", async (_, policy) => {
    expect(await roles.admit(policy)).toEqual({ warnings: [], object: policy });
  });

  const loop = { list: "request.object.spec.containers", ...given("a", "NotIn", ["b"]), pattern: { name: "?*" } };
  test.each([
    ["the scale subresource", policyOf({ validate: { pattern: { spec: { replicas: ">1" } } } })],
    ["the status subresource", policyOf({ validate: { pattern: { status: { phase: "?*" } } } })],
    ["Operator In has been deprecated", policyOf(given("a", "In", ["a"]))],
    ["use AllNotIn or AnyNotIn", policyOf({ validate: { foreach: [loop] } })],
    ["enforce/audit are deprecated", policyOf({}, { validationFailureAction: "audit" })],
  ])("is let in with the warning %j", async (warning, policy) => {
    expect(await roles.admit(policy)).toEqual({ warnings: [expect.stringContaining(warning)], object: policy });
  });
});

rolesTest("a policy whose webhook the API server would refuse is refused", async ({ start }) => {
  const own = await start({ roles: ["admission"] });
  own.api.refuses = (_method, _path, { query, body }) =>
    query.has("dryRun") && body.webhooks[0]?.matchConditions ? 422 : undefined;
  const matchConditions = [{ name: "c", expression: "object.metadata.name == 'a'" }];
  expect((await own.admit(legacyPolicy("p", "Pod", team, { webhookConfiguration: { matchConditions } }))).denial).toBe(
    "the API server refuses its webhook: Refused",
  );
  // Keelson evaluates a CEL policy's conditions itself, so its webhook can do without them.
  const cel = celPolicy("ValidatingPolicy", "p", "configmaps", {
    matchConditions,
    validations: [{ expression: "true" }],
  });
  expect((await own.admit(cel)).denial).toBeUndefined();
});

rolesTest("an operator can let namespaced policies call services", async ({ start }) => {
  const own = await start({ roles: ["admission"], allowHTTPInNamespacedPolicies: true });
  expect((await own.admit(legacyPolicy("p", "Pod", calling, {}, "default"))).denial).toBeUndefined();
});

describe("an exception", () => {
  const exception = (namespace, spec = {}) => ({
    apiVersion: "kyverno.io/v2",
    kind: "PolicyException",
    metadata: { name: "e", namespace },
    spec: {
      exceptions: [{ policyName: "p", ruleNames: ["*"] }],
      match: { any: [{ resources: { kinds: ["Pod"] } }] },
      ...spec,
    },
  });

  test("G10: outside the named namespaces gets a warning", async () => {
    expect((await roles.admit(exception("keelson"))).warnings).toEqual([]);
    expect((await roles.admit(exception("default"))).warnings).toEqual([
      "PolicyException resource namespace must match the defined namespace.",
    ]);
  });

  rolesTest("G10: gets a warning while exceptions are off", async ({ start }) => {
    const own = await start({ roles: ["admission"] });
    expect((await own.admit(exception("keelson"))).warnings).toEqual([
      "PolicyException resources would not be processed until it is enabled.",
    ]);
  });

  test("that cannot be used is refused", async () => {
    const conditions = { all: [{ key: "{{ to_lowr(@) }}", operator: "Equals", value: "a" }] };
    expect((await roles.admit(exception("keelson", { conditions }))).denial).toContain("to_lowr");
  });
});

test("a global context entry needs a source", async () => {
  const entry = (spec) => ({ apiVersion: "kyverno.io/v2", kind: "GlobalContextEntry", metadata: { name: "g" }, spec });
  expect((await roles.admit(entry({}))).denial).toMatch(/kubernetesResource/i);
  expect(
    (await roles.admit(entry({ kubernetesResource: { version: "v1", resource: "pods" } }))).denial,
  ).toBeUndefined();
});

rolesTest("a policy is told of the kinds that the bootstrap exclusion keeps from it", async ({ start }) => {
  const own = await start({ roles: ["admission"], excludeBootstrapResources: true });
  const onNodes = celPolicy("ValidatingPolicy", "p", "nodes", { validations: [{ expression: "true" }] });
  const told = [expect.stringContaining("any rule on a Node is not run at admission: --exclude-bootstrap-resources")];
  expect((await own.admit(legacyPolicy("p", "Node", team))).warnings).toEqual(told);
  const anywhere = { ...team, match: { any: [{ resources: { kinds: ["Node"], namespaces: ["*"] } }] } };
  expect((await own.admit(legacyPolicy("p", "", anywhere))).warnings).toEqual(told);
  expect((await own.admit(onNodes)).warnings).toEqual(told);
  expect((await own.admit(legacyPolicy("p", "Node", team, { failurePolicy: "Ignore" }))).warnings).toEqual([]);
  expect((await own.admit(legacyPolicy("p", "Pod", team))).warnings).toEqual([]);
  expect((await roles.admit(onNodes)).warnings).toEqual([]);
});
