import { expect, test, vi } from "vitest";
import { fromYaml, legacyPolicy, requestFor } from "../../../test/support/engine.ts";
import { compilePolicy } from "../../engine/compile.ts";
import { PolicySet } from "../../engine/policy-set.ts";
import { runPipeline } from "../../evaluate/pipeline.ts";
import { Session } from "../../evaluate/session.ts";
import { type JsonObject, objectAt, objectsAt, stringAt } from "../../values/json.ts";
import { compileRegex } from "../../values/regex.ts";
import { differenceOn } from "./check/compare.ts";
import { trialsFor } from "./check/trials.ts";
import { type Conversion, convert } from "./conversion.ts";
import { LIMITS } from "./limits.ts";
import { Catalog } from "./types.ts";

vi.setConfig({ testTimeout: 120_000 });

function compiled(document: JsonObject) {
  const { compiled: policy, diagnostics } = compilePolicy(document);
  if (!policy) throw new Error(diagnostics[0]?.problem);
  return policy;
}

function converted(rule: string, spec: JsonObject = {}, namespace = ""): Promise<Conversion> {
  return convert(compiled(legacyPolicy(rule, spec, namespace)), [], new Catalog());
}

function pod(spec: string): JsonObject {
  return fromYaml(`{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: b}, spec: ${spec}}`);
}

function outcomeOn({ converted: set }: Conversion, object: JsonObject) {
  return runPipeline(new Session({ world: { answer: () => null } }), set, requestFor(object));
}

const PRIVILEGED = `validate: {pattern: {spec: {containers: [{=(securityContext): {=(privileged): "false"}}]}}}`;
const CAPABILITIES = `validate: {deny: {conditions: [{key: "{{ request.object.spec.containers[].securityContext.capabilities.add[] }}", operator: AnyIn, value: [SYS_ADMIN]}]}}`;
const MEMORY = `validate: {pattern: {spec: {containers: [{(image): "db*", resources: {limits: {memory: "<=1Gi"}}}]}}}`;
const MISSING = `validate: {deny: {conditions: [{key: "{{ request.object.spec.hostname }}", operator: Equals, value: x}]}}`;
const LOOP = `validate: {message: "{{ element.name }} is bad", foreach: [{list: request.object.spec.containers, pattern: {image: "!*:latest"}}]}`;
const one = (container: string): string => `{containers: [{name: c, image: db, ${container}}]}`;

test.each([
  ["an absent optional field passes", PRIVILEGED, one(""), { status: "pass" }],
  ["a null one does not", PRIVILEGED, one("securityContext: null"), { status: "fail" }],
  [
    "a wildcard in the resource matches the list",
    CAPABILITIES,
    one(`securityContext: {capabilities: {add: ["*"]}}`),
    { status: "fail" },
  ],
  ["quantities are compared by amount", MEMORY, one("resources: {limits: {memory: 1024Mi}}"), { status: "pass" }],
  ["a quantity past the bound fails", MEMORY, one("resources: {limits: {memory: 1025Mi}}"), { status: "fail" }],
  ["a variable that is missing refuses", MISSING, one(""), { status: "fail" }],
  [
    "a message names the first element at fault",
    LOOP,
    `{containers: [{name: a, image: a}, {name: b, image: "b:latest"}]}`,
    { message: "b is bad" },
  ],
  [
    "Pod Security is written out",
    "validate: {podSecurity: {level: baseline, version: latest}}",
    one("ports: [{hostPort: 80}]"),
    { status: "fail" },
  ],
])("%s", async (_name, rule, spec, expected) => {
  expect((await outcomeOn(await converted(rule), pod(spec))).results).toMatchObject([expected]);
});

test("a merge puts the entries that it names first, as the original does", async () => {
  const conversion = await converted(
    `mutate: {patchStrategicMerge: {spec: {containers: [{(name): "*", env: [{name: B, value: "2"}, {name: C, value: "3"}]}]}}}`,
  );
  const { mutated } = await outcomeOn(conversion, pod(one(`env: [{name: A, value: "1"}, {name: C, value: old}]`)));
  expect(objectsAt(mutated, "spec", "containers")[0]?.env).toEqual(
    fromYaml(`[{name: B, value: "2"}, {name: C, value: "3"}, {name: A, value: "1"}]`),
  );
});

const NAMESPACES = "match: {any: [{resources: {kinds: [Namespace]}}]}\n";
const OVERRIDES = {
  validationFailureAction: "Enforce",
  validationFailureActionOverrides: [{ action: "Audit", namespaces: ["dev-*"] }],
};

// Each of these passes only if its own check finds no difference.
test.each<[string, string, JsonObject, string, string[]]>([
  ["overrides of the action", PRIVILEGED, OVERRIDES, "", ["ValidatingPolicy", "ValidatingPolicy"]],
  [
    "errors that are let in",
    MISSING,
    { validationFailureAction: "Enforce", failurePolicy: "Ignore" },
    "",
    ["ValidatingPolicy"],
  ],
  [
    "a signature check",
    `verifyImages: [{imageReferences: ["ghcr.io/team/*"], attestors: [{entries: [{keyless: {subject: a, issuer: b}}]}]}]`,
    {},
    "",
    ["ImageValidatingPolicy"],
  ],
  ["a namespaced policy", PRIVILEGED, {}, "shop", ["NamespacedValidatingPolicy"]],
  [
    "a CEL rule that excuses existing violations",
    `validate: {failureAction: Enforce, cel: {expressions: [{expression: "!object.spec.?hostPID.orValue(false)"}]}}`,
    {},
    "",
    ["ValidatingPolicy"],
  ],
  [
    "a JSON patch in a loop",
    `mutate: {foreach: [{list: request.object.spec.containers, patchesJson6902: '[{op: add, path: "/spec/containers/{{elementIndex}}/args/-", value: "{{element.name}}"}]'}]}`,
    {},
    "",
    ["MutatingPolicy"],
  ],
  [
    "a clone",
    `${NAMESPACES}generate: {apiVersion: v1, kind: Secret, name: s, namespace: "{{request.object.metadata.name}}", clone: {namespace: x, name: s}}`,
    {},
    "",
    ["GeneratingPolicy"],
  ],
  [
    "a list of clones",
    `${NAMESPACES}generate: {namespace: "{{request.object.metadata.name}}", cloneList: {namespace: x, kinds: [v1/Secret], selector: {matchLabels: {a: b}}}}`,
    {},
    "",
    ["GeneratingPolicy"],
  ],
  [
    "generation in a loop",
    `generate: {foreach: [{list: request.object.spec.containers, apiVersion: v1, kind: ConfigMap, name: "{{element.name}}", namespace: x, data: {data: {i: "{{element.image}}"}}}]}`,
    {},
    "",
    ["GeneratingPolicy"],
  ],
])("converts %s", async (_name, rule, spec, namespace, kinds) => {
  const { rules } = await converted(rule, spec, namespace);
  expect(rules.flatMap(({ policies }) => policies.map(({ kind }) => kind))).toEqual(kinds);
});

const denying = (key: string, operator = "Equals", value = "x"): string =>
  `validate: {deny: {conditions: [{key: ${JSON.stringify(key)}, operator: ${operator}, value: ${value}}]}}`;
const eachContainer = (item: string): string =>
  `mutate: {foreach: [{list: request.object.spec.containers, patchStrategicMerge: {spec: {containers: [{${item}, tty: true}]}}}]}`;
const WIDGETS = "match: {any: [{resources: {kinds: [Widget]}}]}\n";

test.each<[keyof typeof LIMITS, string, string]>([
  [
    "nestedVariable",
    denying("{{ contains('{{ request.object.spec.hostname }}', 'a') }}", "Equals", "true"),
    denying("{{ contains('{{ request.object.metadata.name }}', 'a') }}", "Equals", "true"),
  ],
  [
    "letterCase",
    denying("{{ to_lower(request.object.spec.hostname) }}"),
    denying("{{ to_lower(request.object.metadata.name) }}"),
  ],
  [
    "containerText",
    WIDGETS + denying("{{ request.object.spec.parts }}", "AnyIn", '["[z*"]'),
    WIDGETS + denying("{{ request.object.spec.parts }}", "AnyIn", "[a]"),
  ],
  ["sharedTurn", eachContainer('(name): "{{element.name}}"'), eachContainer('name: "{{element.name}}"')],
])("the limit %s is told only for a policy that can meet it", async (limit, meets, cannot) => {
  expect((await converted(meets)).notes).toContain(LIMITS[limit]);
  expect((await converted(cannot)).notes).not.toContain(LIMITS[limit]);
});

test.each([
  ["nested outside quotes", denying("{{ request.object.metadata.labels.{{ request.object.metadata.name }} }}")],
  ["compared as text", denying("{{ request.object.spec.containers }}", "AnyIn", '["map*x"]')],
])("declines what is %s", async (reason, rule) => {
  await expect(converted(rule)).rejects.toThrow(reason);
});

test("a host with a capital letter is a registry, as it is to the original", async () => {
  const conversion = await converted(denying("{{ images.containers.*.registry | [0] }}", "NotEquals", "Mirror"));
  const { results } = await outcomeOn(conversion, pod("{containers: [{name: c, image: Mirror/app}]}"));
  expect(results).toMatchObject([{ status: "pass" }]);
});

test("a mutation of every container is one plain loop", async () => {
  const { rules } = await converted(`mutate: {patchStrategicMerge: {spec: {containers: [{(name): "*", tty: true}]}}}`);
  expect(objectsAt(rules[0]?.policies[0], "spec", "mutations")[0]?.jsonPatch).toEqual({
    expression: `variables.pod.?spec.?containers.orValue([]).transformList(i, container,
  JSONPatch{op: 'add', path: variables.podPath + '/spec/containers/' + string(i) + '/tty', value: true}
)`,
  });
});

test("a refusal names the construct's place", async () => {
  await expect(
    converted(`validate: {deny: {conditions: {all: [{key: "{{ md5('a') }}", operator: Equals, value: b}]}}}`),
  ).rejects.toMatchObject({
    message: "the JMESPath function md5() has no exact CEL form",
    path: ["spec", "rules", 0, "validate", "deny", "conditions", "all", 0, "key"],
  });
});

test.each([
  ["a boundary", MEMORY, MEMORY.replace("<=", "<")],
  ["an absent field", PRIVILEGED, PRIVILEGED.replace("=(privileged)", "privileged")],
  ["a wildcard", MEMORY, MEMORY.replace("db*", "db")],
])("the check finds a conversion that is wrong about %s", async (_name, rule, nearly) => {
  const [right, wrong] = [await converted(rule), await converted(nearly)];
  const pair = { ...right, converted: new PolicySet(wrong.converted.policies) };
  const found = await Promise.all(
    right.rules.flatMap((each) => [...trialsFor(each)].map((trial) => differenceOn(trial, pair, 0))),
  );
  expect(found.find(Boolean)).toContain("the rules that object");
});

function keyless(fields: string): Promise<Conversion> {
  return converted(`verifyImages: [{imageReferences: ["*"], attestors: [{entries: [{keyless: {${fields}}}]}]}]`);
}

function cosignOf({ rules }: Conversion): JsonObject | undefined {
  return objectAt(objectsAt(rules[0]?.policies[0], "spec", "attestors")[0], "cosign");
}

test("a wildcard in a keyless identity becomes a regular expression for the whole of it", async () => {
  const conversion = await keyless(`subject: "https://git.example/shop/*@v?", issuer: "https://id.example"`);
  const [identity] = objectsAt(cosignOf(conversion), "keyless", "identities");
  expect(identity).toEqual({ issuer: "https://id.example", subjectRegExp: expect.any(String) });
  const subject = compileRegex(stringAt(identity, "subjectRegExp") ?? "");
  const others = ["https://git-example/shop/a@v1", "https://git.example/shop/a@v12", "xhttps://git.example/shop/a@v1"];
  expect(subject.test("https://git.example/shop/a/b@v1")).toBe(true);
  expect(others.filter((each) => subject.test(each))).toEqual([]);
});

test("a subject beside its regular expression is declined", async () => {
  await expect(keyless("subject: a, subjectRegExp: b, issuer: c")).rejects.toThrow("both subject and subjectRegExp");
});

test("transparency settings get the log's URL, and extensions a note", async () => {
  const conversion = await keyless(
    "subject: a, issuer: b, ctlog: {ignoreSCT: true}, additionalExtensions: {githubWorkflowName: c}",
  );
  expect(cosignOf(conversion)?.ctlog).toEqual({ url: "https://rekor.sigstore.dev", insecureIgnoreSCT: true });
  expect(conversion.notes).toContainEqual(expect.stringContaining("additionalExtensions"));
});

const refusingIn = (kinds: string, excluded = "") =>
  `{match: {any: [{resources: {kinds: [${kinds}]}}]}, ${excluded && `exclude: {any: [{resources: {kinds: [${excluded}]}}]},`}
    validate: {failureAction: Enforce, pattern: {metadata: {labels: {team: shop}}}}}`;

test.each([
  ["Pod", "Pod/ephemeralcontainers", "ephemeralcontainers", false, false],
  ["Pod", "Pod/ephemeralcontainers", "", false, true],
  ["Pod/ephemeralcontainers", "Pod", "ephemeralcontainers", false, false],
  ["Pod", "", "ephemeralcontainers", true, false],
  ["Pod/ephemeralcontainers", "", "ephemeralcontainers", true, true],
  ["Pod/status, Secret", "", "status", true, true],
  ["Pod/status, Pod", "", "status", true, false],
])(
  "a rule on %s less '%s', an update of '%s', violating before: %s, fails: %s",
  async (kinds, excluded, subResource, violated, fails) => {
    const policy = legacyPolicy(refusingIn(kinds, excluded), { background: false });
    const metadata = {
      ...objectAt(policy, "metadata"),
      annotations: { "pod-policies.kyverno.io/autogen-controllers": "none" },
    };
    const pair = await convert(compiled({ ...policy, metadata }), [], new Catalog());
    const object = pod(one(""));
    const oldObject = violated
      ? object
      : { ...object, metadata: { name: "a", namespace: "b", labels: { team: "shop" } } };
    const request = {
      ...requestFor(object),
      ...{ origin: "admission", operation: "UPDATE", wire: { uid: "1" }, oldObject, subResource, parentKind: "Pod" },
    } as const;
    for (const set of [pair.original, pair.converted]) {
      const { results } = await runPipeline(new Session({ world: { answer: () => null } }), set, request);
      expect(results.some(({ status }) => status === "fail")).toBe(fails);
    }
  },
);

const enforcing = (expression: string) =>
  converted(`validate: {failureAction: Enforce, cel: {expressions: [{expression: "${expression}"}]}}`, {
    background: false,
  });

test("a CEL rule that reads only the request excuses no update", async () => {
  const { converted: set } = await enforcing("request.namespace != 'b'");
  const object = pod(one(""));
  const request = {
    ...requestFor(object),
    origin: "admission",
    operation: "UPDATE",
    wire: { uid: "1", namespace: "b" },
    oldObject: object,
  } as const;
  const { results } = await runPipeline(new Session({ world: { answer: () => null } }), set, request);
  expect(results).toMatchObject([{ status: "fail" }]);
});

test("a note says where Kyverno reads the original differently", async () => {
  const { notes } = await enforcing("object.metadata.name != 'a'");
  expect(notes).toContainEqual(expect.stringContaining("(cel-existing-violation)"));
});
