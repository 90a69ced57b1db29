import type { Json, JsonObject } from "../../../src/values/json.ts";
import type { Batch, Case } from "../case.ts";
import { someOf } from "../parts.ts";
import type { Random } from "../random.ts";
import { type Drawn, matching, policyOf } from "./parts.ts";

function drawMerge(random: Random): JsonObject {
  const add = (key: string): string => (random.chance(50) ? `+(${key})` : key);
  const container = random.pick<JsonObject>([
    { name: random.pick(["c1", "new"]), image: "other:2", args: ["y"] },
    { "(name)": "*", [add("imagePullPolicy")]: "Always" },
    { "(image)": "*:latest", [add("imagePullPolicy")]: "Always" },
    { "(name)": "c0 | c2", env: [{ name: random.pick(["A", "B"]), value: "2" }] },
    { "<(image)": "db*" },
    { name: "c1", $patch: "delete" },
  ]);
  const tier = random.pick(["b", null, "{{ request.object.metadata.labels.app }}"]);
  return random.pick<JsonObject>([
    { metadata: { labels: { [tier === null ? "tier" : add("tier")]: tier } } },
    { spec: { containers: [container], ...someOf(random, 50, { [add("hostPID")]: false }) } },
    { spec: { containers: [container] }, metadata: { annotations: { [add("note")]: "m" } } },
    { spec: { [random.pick(["(hostPID)", "<(hostPID)"])]: true, securityContext: { [add("runAsUser")]: 2 } } },
  ]);
}

export function drawMutation(random: Random): Drawn {
  const paths = [
    "/metadata/labels/tier",
    "/spec/hostPID",
    "/spec/containers/1/args",
    "/spec/containers/0/args/-",
    "/spec/containers/0/args/0",
    "/spec/x/y",
  ];
  const operation = (): Json => ({
    op: random.pick(["add", "add", "replace", "remove"]),
    path: random.pick(paths),
    value: "v",
  });
  const inLoop = random.pick<JsonObject>([
    { patchStrategicMerge: { spec: { containers: [{ name: "{{ element.name }}", image: "r/{{ element.image }}" }] } } },
    { patchesJson6902: '[{"op": "add", "path": "/spec/containers/{{elementIndex}}/tty", "value": true}]' },
  ]);
  const preconditions = { all: [{ key: "{{ element.image }}", operator: "Equals", value: "db*" }] };
  const loop = {
    list: "request.object.spec.containers",
    ...inLoop,
    ...someOf(random, 50, { preconditions, order: "Descending" }),
  };
  const data = {
    data: {
      app: random.pick([
        "{{ request.object.metadata.labels.app || 'none' }}",
        "{{ images.containers.c0.tag }}",
        // An error where the label is absent, or is empty and so leaves a query that does not parse.
        "{{ request.object.metadata.labels.{{ request.object.metadata.labels.tier }} || 'none' }}",
      ]),
    },
  };
  const [construct, rule] = random.pick<[string, JsonObject]>([
    ["strategic merge", { mutate: { patchStrategicMerge: drawMerge(random) } }],
    ["strategic merge", { mutate: { patchStrategicMerge: drawMerge(random) } }],
    ["JSON patch", { mutate: { patchesJson6902: JSON.stringify(random.several(1, 2, operation)) } }],
    ["mutate foreach", { mutate: { foreach: [loop] } }],
    [
      "generate",
      { generate: { apiVersion: "v1", kind: "ConfigMap", name: "made", namespace: "{{ request.namespace }}", data } },
    ],
  ]);
  return { rule, constructs: [construct] };
}

export const REQUESTER: Batch["requester"] = {
  userInfo: { username: "system:serviceaccount:shop:ci", groups: ["dev"] },
  roles: ["shop:edit"],
  clusterRoles: ["view"],
};

/** Rules that differ in what they match, exclude and excuse, and in what autogen makes of them. */
export function drawMatching(random: Random, name: string, resources: readonly JsonObject[]): Case {
  const expression = random.pick<JsonObject>([
    { key: "app", operator: random.pick(["In", "NotIn"]), values: ["web"] },
    { key: "tier", operator: random.pick(["Exists", "DoesNotExist"]) },
  ]);
  const selector = random.pick<JsonObject>([
    { matchLabels: { app: random.pick(["web", "*", "d?"]) } },
    { matchExpressions: [expression] },
  ]);
  const subject = random.pick<JsonObject>([
    { kind: "Group", name: random.pick(["dev", "ops", "d*"]) },
    { kind: "User", name: random.pick(["system:*", "ann"]) },
    { kind: "ServiceAccount", name: "ci", namespace: random.pick(["shop", "lab"]) },
  ]);
  const described = (): JsonObject => ({
    kinds: [random.pick(["Pod", "Pod", "Pod", "v1/Pod", "apps/*/Deployment", "CronJob"])],
    ...someOf(random, 20, {
      names: ["*1*"],
      namespaces: [random.pick(["sh*", "lab"])],
      selector,
      annotations: { note: "?" },
      operations: [random.pick(["CREATE", "UPDATE", "DELETE"])],
    }),
  });
  const filter = (): JsonObject => ({
    resources: described(),
    ...someOf(random, 10, {
      subjects: [subject],
      roles: [random.pick(["shop:edit", "lab:edit"])],
      clusterRoles: [random.pick(["view", "admin"])],
    }),
  });
  const block = (): JsonObject => ({ [random.pick(["any", "any", "all"])]: random.several(1, 2, filter) });
  const validate = random.pick<JsonObject>([
    { pattern: { spec: { containers: [{ image: "!*:latest" }] } } },
    { podSecurity: { level: "baseline", version: "latest" } },
    { foreach: [{ list: "request.object.spec.containers", pattern: { image: "web*" } }] },
    {
      cel: {
        expressions: [{ expression: "size(object.spec.containers) < 2", ...someOf(random, 50, { message: "no" }) }],
      },
    },
    {
      deny: {
        conditions: {
          any: [{ key: "{{ length(request.object.spec.containers) }}", operator: "GreaterThan", value: 1 }],
        },
      },
    },
  ]);
  const exclude = someOf(random, 40, { exclude: block() });
  const policy = policyOf(name, [{ match: block(), ...exclude, validate }]);
  const constructs = [exclude.exclude ? "match and exclude" : "match"];
  if (random.chance(70)) return { name, policy, resources, constructs };
  const exceptions = [{ policyName: name, ruleNames: [random.pick(["r0", "*", "autogen-r0"])] }];
  const spec = {
    exceptions,
    match: matching({ kinds: ["Pod", "Deployment"], ...someOf(random, 50, { namespaces: ["lab"], selector }) }),
  };
  const exception = {
    apiVersion: "kyverno.io/v2",
    kind: "PolicyException",
    metadata: { name, namespace: "shop" },
    spec,
  };
  return { name, policy, exceptions: [exception], resources, constructs: ["exception", ...constructs] };
}
