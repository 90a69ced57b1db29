import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { fromYaml, legacyPolicy } from "../../../test/support/engine.ts";
import { compileException, compilePolicy } from "../compile.ts";
import { CEL_DIFFERENCES } from "./cel-list.ts";
import { LEGACY_DIFFERENCES } from "./list.ts";
import { differencesMetBy } from "./met.ts";

test.each([
  ["Legacy policies", LEGACY_DIFFERENCES],
  ["CEL policies", CEL_DIFFERENCES],
])("the page's section %s has the list's entries, and no others", (heading, list) => {
  const page = readFileSync(new URL("../../../docs/compatibility.md", import.meta.url), "utf8");
  const rows = page
    .split(`## ${heading}`)[1]
    .split("\n## ")[0]
    .split("\n")
    .filter((line) => line.startsWith("|"))
    .slice(2)
    .map((line) =>
      line
        .split("|")
        .slice(1, -1)
        .map((cell) => cell.trim()),
    );
  expect(rows).toEqual(
    Object.entries(list).map(([id, { kyverno, keelson, why, changesVerdict, meets, meetsException }]) => [
      `\`${id}\``,
      kyverno,
      keelson,
      why,
      changesVerdict ? ((meets ?? meetsException) ? "yes, noted" : "yes") : "no",
    ]),
  );
});

const idsOf = (compiled) => differencesMetBy(compiled).map(({ text }) => /\((\S+)\)/.exec(text)[1]);
const met = (document) => idsOf(compilePolicy(document).compiled.facts);
const deny = (operator, value, key = "request.name") =>
  `validate: {deny: {conditions: [{key: "{{ ${key} }}", operator: ${operator}, value: ${value}}]}}`;
const merge = (spec) => `mutate: {patchStrategicMerge: {spec: ${spec}}}`;
const labels = (key) => `validate: {pattern: {metadata: {labels: {"${key}": a}}}}`;
const kinds = (block, ...names) =>
  `${block}: {any: [${names.map((name) => `{resources: {kinds: [${name}]}}`)}]}\nvalidate: {deny: {}}`;
const loop = "validate: {foreach: [{list: request.object.spec.containers, deny: {}}]}";

test.each([
  ["quantity-wildcard", deny("Equals", '"1*"'), deny("Equals", '"web*"')],
  ["single-value-set", deny("AnyNotIn", '"1"'), deny("AnyNotIn", '["1"]')],
  ["single-value-set", deny("NotIn", "web"), deny("AnyNotIn", "web")],
  ["wildcard-key", labels("team/*"), labels("team")],
  ["foreach-lookup", `context: [{name: c, configMap: {name: c}}]\n${loop}`, loop],
  ["autogen-metadata", deny("Equals", "a", "request.object.metadata.name"), deny("Equals", "a")],
  ["autogen-qualified-pod", kinds("match", "v1/Pod"), kinds("match", "Pod")],
  ["autogen-cronjob-exclude", kinds("exclude", "Pod", "Job"), kinds("exclude", "Pod")],
  [
    "named-item-anchors",
    merge("{containers: [{name: a, +(tty): true}]}"),
    merge("{containers: [{name: a, tty: true}]}"),
  ],
  [
    "add-anchor-per-element",
    merge("{containers: [{(name): a, +(tty): true}]}"),
    merge("{containers: [{(name): a, tty: true}]}"),
  ],
  ["add-anchor-per-element", merge("{containers: [{+(tty): true}]}"), merge("{+(hostPID): true}")],
  ["nameless-item", merge("{containers: [{tty: true}]}"), merge("{tolerations: [{key: a}]}")],
  [
    "several-anchored-items",
    merge("{containers: [{(name): a, tty: true}, {(name): b, tty: true}]}"),
    merge("{containers: [{name: a}, {name: b}]}"),
  ],
  [
    "autogen-metadata",
    `validate: {cel: {expressions: [{expression: "object.metadata.name != 'a'"}]}}`,
    `validate: {cel: {expressions: [{expression: "false", messageExpression: object.metadata.name}]}}`,
  ],
  [
    "anchors-without-name-key",
    merge("{containers: [{name: a, volumeMounts: [{(name): m, readOnly: true}]}]}"),
    merge("{containers: [{name: a, env: [{(name): m, value: v}]}]}"),
  ],
  [
    "anchors-without-name-key",
    `match: {any: [{resources: {kinds: [argoproj.io/v1alpha1/Rollout]}}]}\n${merge("{template: {spec: {containers: [{(name): a, tty: true}]}}}")}`,
    `match: {any: [{resources: {kinds: [apps/v1/Deployment]}}]}\n${merge("{template: {spec: {containers: [{(name): a, tty: true}]}}}")}`,
  ],
  [
    "port-protocol",
    merge("{containers: [{name: a, ports: [{containerPort: 80, name: http}]}]}"),
    merge("{containers: [{name: a, ports: [{containerPort: 80, protocol: TCP, name: http}]}]}"),
  ],
  ["newer-lists", merge("{schedulingGates: [{name: a}]}"), merge("{+(schedulingGates): [{name: a}]}")],
  [
    "newer-lists",
    merge("{ephemeralContainers: [{name: a, ports: [{containerPort: 80, protocol: TCP}]}]}"),
    merge("{initContainers: [{name: a, ports: [{containerPort: 80, protocol: TCP}]}]}"),
  ],
  [
    "newer-lists",
    `match: {any: [{resources: {kinds: [ValidatingAdmissionPolicy]}}]}\n${merge("{matchConditions: [{name: a}]}")}`,
    `match: {any: [{resources: {kinds: [ValidatingAdmissionPolicy]}}]}\n${merge("{validations: [{expression: a}]}")}`,
  ],
  ["empty-map", merge("{securityContext: {}}"), merge("{securityContext: {runAsUser: 1}}")],
  ["equality-anchor-patch", merge("{=(hostPID): false}"), merge("{+(hostPID): false}")],
])("%s is noted for a rule that can meet it, and not for its neighbour", (id, meeting, clear) => {
  expect([met(legacyPolicy(meeting)), met(legacyPolicy(clear))]).toEqual([[id], []]);
});

test("webhook conditions are noted only under Fail", () => {
  const matchConditions = [{ name: "c", expression: "true" }];
  const under = (failurePolicy) =>
    met(legacyPolicy(labels("a"), { webhookConfiguration: { failurePolicy, matchConditions } }));
  expect([under("Fail"), under("Ignore")]).toEqual([["match-condition-error"], []]);
});

test.each([
  ["operations: [DELETE]", true],
  ["namespaces: [a]", false],
])("a match with %s, in cleanup and exceptions", (field, isNoted) => {
  const document = (kind, more) =>
    fromYaml(
      `{apiVersion: kyverno.io/v2, kind: ${kind}, metadata: {name: a}, spec: {${more}, match: {any: [{resources: {kinds: [Pod], ${field}}}]}}}`,
    );
  const exception = compileException(document("PolicyException", "exceptions: [{policyName: p, ruleNames: [r]}]"));
  expect([...met(document("ClusterCleanupPolicy", 'schedule: "* * * * *"')), ...idsOf(exception.compiled)]).toEqual(
    isNoted ? ["cleanup-operations", "exception-operations"] : [],
  );
});

const celPolicy = (kind, spec, constraints = "") =>
  fromYaml(`{apiVersion: policies.kyverno.io/v1, kind: ${kind}, metadata: {name: a}, spec: {${spec},
    matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}], ${constraints}}}}`);
const validating = (expression, constraints) =>
  celPolicy("ValidatingPolicy", `validations: [{expression: "${expression}"}]`, constraints);
const selecting = (operator) =>
  validating("true", `objectSelector: {matchExpressions: [{key: a, operator: ${operator}}]}`);
const patching = (op) =>
  celPolicy(
    "MutatingPolicy",
    `mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: '${op}', from: '/a', path: '/b'}]"}}]`,
  );
const sparing = (operation) =>
  celPolicy(
    "DeletingPolicy",
    'schedule: "* * * * *"',
    `excludeResourceRules: [{apiGroups: [""], apiVersions: [v1], operations: ["${operation}"], resources: [pods]}]`,
  );

const signedBy = (identity) =>
  celPolicy(
    "ImageValidatingPolicy",
    `attestors: [{name: ci, cosign: {keyless: {identities: [{issuer: i, ${identity}}]}}}], validations: [{expression: "true"}]`,
  );

test.each([
  ["keyless-wildcards", signedBy('subject: "*@ci"'), signedBy('subjectRegExp: ".*@ci"')],
  ["absent-object", validating("oldObject == null"), validating("object.spec == null")],
  ["absent-object", selecting("DoesNotExist"), selecting("Exists")],
  ["autogen-metadata", validating("object.metadata.name != 'a'"), validating("has(object.metadata.labels)")],
  ["copy-absent-key", patching("copy"), patching("move")],
  ["deleting-exclusions", sparing("DELETE"), sparing("*")],
  ["number-format", validating("'%e'.format([1.5]) != ''"), validating("'%s'.format([1.5]) != ''")],
])("%s is noted for a CEL policy that can meet it, and not for its neighbour", (id, meeting, clear) => {
  expect([met(meeting), met(clear)]).toEqual([[id], []]);
});
