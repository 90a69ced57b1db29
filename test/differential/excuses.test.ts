// A recogniser that is wider than its cause hides faults. Each row is a known difference, and a fault that resembles it.
import { expect, test } from "vitest";
import type { JsonObject } from "../../src/values/json.ts";
import { goJson } from "../../src/values/json-text.ts";
import type { Case, Difference } from "./case.ts";
import * as cel from "./cel/excuses.ts";
import { ON_PODS } from "./cel/parts.ts";
import * as legacy from "./legacy/excuses.ts";

function pod(...containers: string[]): JsonObject {
  const spec = { containers: containers.map((name) => ({ name })) };
  return { kind: "Pod", metadata: { name: "a", namespace: "shop" }, spec };
}

function subjectOf(kind: string, spec: JsonObject, exceptions: JsonObject[] = []): Case {
  return { name: "p", policy: { kind, spec }, exceptions, resources: [], constructs: [] };
}

function excuseFor(subject: Case, fields: Partial<Difference>): string | undefined {
  const rest = { aspect: "verdict", resource: pod("a", "b"), ours: "", theirs: "" } as const;
  const difference = { ...rest, ourMessage: "", theirMessage: "", subject, ...fields };
  const excuses =
    subject.policy.kind === "ClusterPolicy"
      ? [...legacy.DELIBERATE, ...legacy.ORACLE_FAULTS]
      : [...cel.DELIBERATE, ...cel.CLI_FAULTS];
  return excuses.find(({ explains }) => explains(difference))?.id;
}

const made = (object?: JsonObject): Partial<Difference> => ({
  objects: { ours: "", theirs: object ? goJson(object) : "" },
});
const deployment = (namespace: string): JsonObject => ({ kind: "Deployment", metadata: { name: "a", namespace } });
const showing = (expression: string): Case => subjectOf("ValidatingPolicy", { variables: [{ expression }] });
const excepting = (...specs: JsonObject[]): Case =>
  subjectOf(
    "ValidatingPolicy",
    {},
    specs.map((spec, index) => ({ metadata: { name: `e${index}` }, spec })),
  );
const excusedBy = (name: string): Partial<Difference> => ({
  ourMessage: `rule is skipped due to policy exception: shop/${name}`,
});

const merging = subjectOf("ClusterPolicy", {
  rules: [{ mutate: { patchStrategicMerge: { spec: { containers: [] } } } }],
});
const selecting = subjectOf("ValidatingPolicy", {
  matchConstraints: { ...ON_PODS, namespaceSelector: { matchLabels: { stage: "live" } } },
});

const rows: [id: string, subject: Case, known: Partial<Difference>, fault: Partial<Difference>][] = [
  ["reorder-only", merging, { ours: "skip", theirs: "pass", ...made(pod("b", "a")) }, made(pod("c", "a"))],
  [
    "add-anchor-per-element",
    subjectOf("ClusterPolicy", {
      rules: [
        {
          mutate: {
            patchStrategicMerge: { spec: { containers: [{ "(name)": "*", "+(imagePullPolicy)": "Always" }] } },
          },
        },
        { name: "later", mutate: { patchesJson6902: "[{op: replace, path: /spec/containers/1/args, value: v}]" } },
      ],
    }),
    {
      ...{ rule: "later", ours: "error", theirs: "pass", ourMessage: 'missing path: "/spec/containers/1/args"' },
      resource: { spec: { containers: [{ imagePullPolicy: "Never" }, { args: [] }] } },
    },
    { resource: pod("a", "b") },
  ],
  [
    "CLI: a failed generation passes",
    subjectOf("ClusterPolicy", { rules: [{ generate: {} }] }),
    { ours: "error", theirs: "pass", ...made() },
    made({ kind: "ConfigMap" }),
  ],
  [
    "1.17.1: generation passes unmet conditions",
    subjectOf("GeneratingPolicy", {}),
    { ours: "skip", theirs: "pass", ...made() },
    made({ kind: "ConfigMap" }),
  ],
  [
    "1.17.1: no autogen under a namespaceSelector",
    selecting,
    { ours: "fail", theirs: "no result", resource: deployment("shop") },
    { resource: deployment("lab") },
  ],
  [
    "guessed-type",
    showing("object.a.distinct().max() + object.b.min()"),
    { ours: "fail", theirs: "error", theirMessage: "no such overload: max(list)" },
    { theirMessage: "no such overload: min(list)" },
  ],
  [
    "guessed-type",
    showing("object.a.distinct().max().size()"),
    { aspect: "load", ours: "loads", theirs: "refused", theirMessage: "found no matching overload for 'size'" },
    { theirMessage: "undeclared reference to 'size'" },
  ],
  [
    "exception-error",
    excepting({ matchConditions: [{ expression: "object.metadata.labels.app == 'db'" }] }, {}),
    { ours: "skip", theirs: "error", theirMessage: "no such key: labels", ...excusedBy("e1") },
    excusedBy("e0"),
  ],
  [
    "1.17.1: a partial exception hides a whole one",
    excepting({ images: ["a"] }, {}),
    { ours: "skip", theirs: "fail", ...excusedBy("e1") },
    excusedBy("e0"),
  ],
];

test.each(rows)("%s is recognised, and its neighbour is not", (id, subject, known, fault) => {
  expect([excuseFor(subject, known), excuseFor(subject, { ...known, ...fault })]).toEqual([id, undefined]);
});
