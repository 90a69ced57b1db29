import { differencesMetBy } from "../../engine/differences/met.ts";
import { autogenRules } from "../../engine/legacy/autogen.ts";
import type { CompiledException, CompiledPolicy } from "../../engine/policy.ts";
import { PolicySet } from "../../engine/policy-set.ts";
import { inAdmissionOrder } from "../../evaluate/order.ts";
import { loadAll } from "../../evaluate/policy-loader.ts";
import { formatFieldPath, pathOf } from "../../values/field-path.ts";
import { type JsonObject, objectAt } from "../../values/json.ts";
import { keyOf, nameOf } from "../../values/objects.ts";
import { stringifyYaml } from "../../values/yaml.ts";
import { differenceOn, type Pair } from "./check/compare.ts";
import { trialsFor } from "./check/trials.ts";
import { decline, within, withinPart } from "./declined.ts";
import { convertException } from "./exception.ts";
import { keptInOrder } from "./order.ts";
import { type ConvertedRule, convertPolicy } from "./policy.ts";
import type { Catalog } from "./types.ts";

/** A legacy policy and its exceptions in CEL form, checked against the originals. */
export interface Conversion extends Pair {
  readonly rules: readonly ConvertedRule[];
  /** By the legacy exception's document. */
  readonly exceptions: ReadonlyMap<JsonObject, readonly JsonObject[]>;
  readonly notes: readonly string[];
  /** How many requests both were run on. */
  readonly tried: number;
}

const OLD_OBJECT_ERRS =
  "CEL cannot excuse an error on the old object: guard the expression, or set allowExistingViolations: false";
const NO_SCHEMA = "give the kind's CRD with --crd: its schema may rule this request out";
const NOT_THE_SAME =
  "keep this policy as it is, and report this: the converter should have said why it cannot be exact";

function compiled(documents: readonly JsonObject[]): PolicySet {
  const { policies, exceptions, diagnostics } = loadAll(documents.map((value) => ({ value })));
  const error = diagnostics.find(({ diagnostic }) => diagnostic.severity === "error")?.diagnostic;
  if (error) decline(`its conversion would not load: ${formatFieldPath(error.path)}: ${error.problem}`);
  return new PolicySet(inAdmissionOrder(policies), exceptions);
}

/** `exceptions` are those that name the policy. Throws Declined. */
export async function convert(
  policy: CompiledPolicy,
  exceptions: readonly CompiledException[],
  catalog: Catalog,
): Promise<Conversion> {
  const { facts } = policy;
  const notes = new Set<string>();
  const rules = keptInOrder(convertPolicy(facts, catalog, notes), facts);
  const excepted = new Map(
    exceptions.map(({ document }) => [document, withinPart(document, () => convertException(document, facts, rules))]),
  );
  for (const [exception, documents] of excepted)
    if (documents.length === 0)
      notes.add(
        `PolicyException ${keyOf(exception)} excuses nothing from it, and is left out. See its ruleNames and its match.`,
      );
  for (const { text } of [facts, ...exceptions].flatMap(differencesMetBy))
    notes.add(`The result follows Keelson's reading of the original, where ${text}.`);
  const origins = new Map([
    ...autogenRules(facts.document).map(({ name, from }) => [`legacy ${name}`, rules[from]?.name ?? ""] as const),
    ...rules.flatMap(({ name, policies }) => policies.map((each) => [`cel ${nameOf(each)}`, name] as const)),
  ]);
  const pair: Pair = {
    original: new PolicySet([policy], exceptions),
    converted: compiled([...rules.flatMap(({ policies }) => policies), ...[...excepted.values()].flat()]),
    ruleOf: (result) => origins.get(`${result.policy.dialect} ${result.rule || result.policy.name}`) ?? result.rule,
  };
  const nowMs = Date.now();
  let tried = 0;
  for (const rule of rules) {
    const { source } = rule;
    for (const trial of trialsFor(rule)) {
      const difference = await differenceOn(trial, pair, nowMs);
      tried++;
      if (!difference) continue;
      const { operation, object, oldObject } = trial.request;
      const shown = stringifyYaml({ operation, ...(object && { object }), ...(oldObject && { oldObject }) })
        .trimEnd()
        .replace(/^/gm, "    ");
      within(pathOf(facts.document, source.rule) ?? [], () =>
        decline(
          `the conversion differs in ${difference}, on this request:\n${shown}`,
          operation === "UPDATE" && objectAt(source.rule, "validate", "cel")
            ? OLD_OBJECT_ERRS
            : source.setting.types.every(({ schema }) => schema)
              ? NOT_THE_SAME
              : NO_SCHEMA,
        ),
      );
    }
  }
  return { ...pair, rules, exceptions: excepted, notes: [...notes], tried };
}
