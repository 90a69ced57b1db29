// Edges at which a plausible reading of the documentation differs from what Kyverno 1.19 or Kubernetes does.
import { expect, test } from "vitest";
import { evaluate, requestFor } from "../../../test/support/engine.ts";
import { runPipeline } from "../../evaluate/pipeline.ts";
import { loadPolicy } from "../../evaluate/policy-loader.ts";
import { isReported } from "../../evaluate/report-entry.ts";
import { Session } from "../../evaluate/session.ts";
import { compilePolicy } from "../compile.ts";
import { PolicySet } from "../policy-set.ts";

const POD = {
  apiVersion: "v1",
  kind: "Pod",
  metadata: { name: "web", namespace: "shop" },
  spec: {
    containers: [
      { name: "a", image: "a:1" },
      { name: "b", image: "b:1" },
    ],
  },
};

function policy(kind, spec) {
  const resourceRules = [{ apiGroups: [""], apiVersions: ["v1"], resources: ["pods"], operations: ["CREATE"] }];
  const apiVersion = kind.includes("Admission") ? "admissionregistration.k8s.io/v1" : "policies.kyverno.io/v1";
  return { apiVersion, kind, metadata: { name: "p" }, spec: { matchConstraints: { resourceRules }, ...spec } };
}

const checking = (expression, spec = {}, kind = "ValidatingPolicy") =>
  policy(kind, { validations: [{ expression }], ...spec });
const patch = (expression) => ({ patchType: "JSONPatch", jsonPatch: { expression } });
const first = async (document, request = requestFor(POD)) => (await evaluate(document, request))[0];

test.each([
  "quantity('2').isInteger() && quantity('1.5k').isInteger() && quantity('2Gi').isInteger() && quantity('1e3').isInteger()",
  "!quantity('2000m').isInteger() && !quantity('2.0').isInteger() && !quantity('1.5Gi').isInteger()",
  "!quantity('500m').add(quantity('500m')).isInteger() && quantity('1').add(1).asInteger() == 2",
  "hash.sha256('a') == sha256('a') && hash.sha1('a') == sha1('a') && hash.md5('a') == md5('a')",
  "user.parseServiceAccount('system:serviceaccount:shop:cart').Namespace == 'shop'",
  "!has(request.subResource) && !has(request.requestSubResource) && request.name == 'web'",
])("%s", async (expression) => {
  expect(await first(checking(expression))).toMatchObject({ status: "pass" });
});

test.each([
  ["Ignore", "skip"],
  ["Fail", "error"],
])("under %s, a match condition that gives an error is a %s", async (failurePolicy, status) => {
  const matchConditions = [{ name: "c", expression: "object.metadata.labels.stage == 'live'" }];
  expect((await first(checking("false", { failurePolicy, matchConditions }))).status).toBe(status);
});

test.each([
  "image('ghcr.io/b:1').repository() == 'b' && image('localhost/app').registry() == 'localhost' && !isImage('a..b')",
  "object.spec.containers.map(c, c.name).distinct().max() == 'b' && math.greatest([[1], [2]].flatten()) == 2",
])("unlike in Kyverno, %s", async (expression) => {
  expect(await first(checking(expression))).toMatchObject({ status: "pass" });
});

test("what a ValidatingPolicy's match conditions leave out has no report entry", async () => {
  const when = async (expression) =>
    isReported(await first(checking("false", { matchConditions: [{ name: "c", expression }] })));
  expect([await when("false"), await when("true")]).toEqual([false, true]);
});

test("in a scan, Kubernetes' own policies find a user, if they are bound", async () => {
  const guarded = checking(
    "has(request.userInfo.username) && !('system:nodes' in request.userInfo.groups)",
    {},
    "ValidatingAdmissionPolicy",
  );
  const spec = { policyName: guarded.metadata.name, validationActions: ["Audit"] };
  const binding = {
    apiVersion: guarded.apiVersion,
    kind: "ValidatingAdmissionPolicyBinding",
    metadata: { name: "b" },
    spec,
  };
  const statusBeside = async (beside) => {
    const set = new PolicySet([loadPolicy(guarded, { beside }).compiled], []);
    const { results } = await runPipeline(new Session({ world: {} }), set, requestFor(POD, { origin: "background" }));
    return results[0].status;
  };
  expect([await statusBeside([binding]), await statusBeside([])]).toEqual(["pass", "fail"]);
});

test("replace sets a key that a map lacks, but no parent and no item past a list's end", async () => {
  const replacing = (path) =>
    first(
      policy("MutatingPolicy", { mutations: [patch(`[JSONPatch{op: 'replace', path: '${path}', value: false}]`)] }),
    );
  expect((await replacing("/spec/hostPID")).patched.spec.hostPID).toBe(false);
  expect([(await replacing("/spec/absent/key")).status, (await replacing("/spec/containers/2")).status]).toEqual([
    "error",
    "error",
  ]);
});

test("a variable keeps its first value through a policy's mutations", async () => {
  const variables = [{ name: "unset", expression: "!has(object.spec.hostPID)" }];
  const mutations = ["hostPID", "hostIPC"].map((key) =>
    patch(`variables.unset ? [JSONPatch{op: 'add', path: '/spec/${key}', value: false}] : []`),
  );
  expect((await first(policy("MutatingPolicy", { variables, mutations }))).patched.spec).toMatchObject({
    hostPID: false,
    hostIPC: false,
  });
});

test.each([
  ["ValidatingPolicy", { validations: [{ expression: "true" }] }],
  ["MutatingPolicy", { mutations: [patch("[]")] }],
  [
    "GeneratingPolicy",
    {
      generate: [
        {
          expression:
            "generator.Apply('shop', [dyn({'apiVersion': 'v1', 'kind': 'ConfigMap', 'metadata': {'name': 'c'}})])",
        },
      ],
    },
  ],
])("the audit annotations of a %s are properties of its result", async (kind, spec) => {
  const auditAnnotations = [{ key: "who", valueExpression: "object.metadata.name" }];
  expect(await first(policy(kind, { ...spec, auditAnnotations }))).toMatchObject({
    status: "pass",
    properties: { who: "web" },
  });
});

test("the audit annotations of a MutatingPolicy see the mutated object", async () => {
  const mutations = [patch("[JSONPatch{op: 'add', path: '/spec/hostname', value: 'new'}]")];
  const auditAnnotations = [{ key: "host", valueExpression: "object.spec.hostname" }];
  expect((await first(policy("MutatingPolicy", { mutations, auditAnnotations }))).properties).toEqual({ host: "new" });
});

test("the status of a MutatingPolicy shows each ApplyConfiguration as a patch of the controller", () => {
  const expression = "Object{spec: Object.spec{hostname: object.spec.nodeName + 'Object.spec{'}}\n";
  const mutations = [{ patchType: "ApplyConfiguration", applyConfiguration: { expression } }];
  const { configs } = compilePolicy(policy("MutatingPolicy", { mutations })).compiled.facts.autogen;
  expect(configs.defaults.spec.mutations[0].applyConfiguration.expression).toBe(
    "Object{spec: Object.spec{template: Object.spec.template{spec: Object.spec.template.spec{hostname: object.spec.template.spec.nodeName + 'Object.spec{'}}}}",
  );
  expect(configs.cronjobs.spec.mutations[0].applyConfiguration.expression).toMatch(
    /^Object\{spec: Object.spec\{jobTemplate: .*template\{spec: Object.spec.jobTemplate.spec.template.spec\{.*'\}{6}$/,
  );
});

test("autogen covers a workload CRD that is named as RESOURCE.VERSION.GROUP", async () => {
  const autogen = { podControllers: { controllers: ["deployments", "rollouts.v1alpha1.argoproj.io"] } };
  const type = { group: "argoproj.io", version: "v1alpha1", kind: "Rollout", resource: "rollouts" };
  const rollout = (spec) =>
    requestFor(POD, {
      kind: type,
      resource: type,
      object: { ...POD, apiVersion: "argoproj.io/v1alpha1", kind: "Rollout", spec },
    });
  const validating = checking("object.spec.containers.size() == 1", { autogen });

  const { compiled, diagnostics } = compilePolicy(validating);
  expect([diagnostics, compiled.facts.autogen.configs.defaults.spec.matchConstraints.resourceRules[1]]).toEqual([
    [],
    { apiGroups: ["argoproj.io"], apiVersions: ["v1alpha1"], resources: ["rollouts"], operations: ["CREATE"] },
  ]);
  expect((await first(validating, rollout({ template: { spec: POD.spec } }))).status).toBe("fail");
  expect(await first(validating, rollout({ workloadRef: { name: "web" } }))).toBeUndefined();

  const expression = "Object{spec: Object.spec{containers: [Object.spec.containers{name: 'a', image: 'a:2'}]}}";
  const mutating = policy("MutatingPolicy", {
    autogen,
    mutations: [{ patchType: "ApplyConfiguration", applyConfiguration: { expression } }],
  });
  const { patched } = await first(mutating, rollout({ template: { spec: POD.spec } }));
  expect(patched.spec.template.spec.containers.map(({ image }) => image)).toEqual(["a:2", "b:1"]);
});
