import { dirname, resolve } from "node:path";
import { qualifiedName } from "../../engine/facts.ts";
import { PolicySet } from "../../engine/policy-set.ts";
import type { Status } from "../../engine/result.ts";
import type { Document } from "../../manifests/documents.ts";
import { field, type Json, type JsonObject, objectAt, objectsAt, stringsAt } from "../../values/json.ts";
import { canonicalJson } from "../../values/json-text.ts";
import { nameOf } from "../../values/objects.ts";
import { evaluateExpectation, SuiteRun } from "../test/evaluate.ts";
import { type Expectation, loadSuite, type Suite } from "../test/suite.ts";
import type { Conversion } from "./conversion.ts";
import { decline, within } from "./declined.ts";

export interface ConvertedSuite {
  readonly document: JsonObject;
  /** The absolute paths of the resources and other files that it names. */
  readonly needs: readonly string[];
}

/** The results that admission treats alike, and that a conversion may exchange. */
const COUNTERPARTS: Readonly<Partial<Record<Status, Status>>> = {
  skip: "pass",
  pass: "skip",
  error: "fail",
  fail: "error",
};
const EVERYTHING = { policy: "*", rule: "*", resource: "*" };
const FILE_FIELDS = [
  "resources",
  "targetResources",
  "paramResources",
  "variables",
  "userinfo",
  "context",
  "clusterResources",
];
const RESULT_FILE_FIELDS = [
  "patchedResources",
  "patchedResource",
  "generatedResource",
  "generatedResources",
  "cloneSourceResource",
];

function pathsAt(owner: Json | undefined, keys: readonly string[]): string[] {
  return keys
    .flatMap((key) => [field(owner, key)].flat())
    .filter((each): each is string => typeof each === "string" && each !== "");
}

function familyOf(policy: JsonObject): string {
  return String(policy.kind).replace(/^Namespaced/, "");
}

function isMutation(policy: JsonObject): boolean {
  return familyOf(policy) === "MutatingPolicy" && !objectAt(policy, "spec", "targetMatchConstraints");
}

/** The first of `statuses` with which a converted policy meets the expectation. */
async function statusOf(
  run: SuiteRun,
  expectation: Expectation,
  policy: JsonObject,
  statuses: readonly Status[],
): Promise<{ readonly status: Status; readonly isAnswered: boolean } | undefined> {
  for (const status of statuses) {
    const rows = await evaluateExpectation(
      run,
      { ...expectation, policy: nameOf(policy), rule: "", policyKinds: [familyOf(policy)], status },
      EVERYTHING,
    );
    if (rows.every(({ outcome }) => outcome !== "fail"))
      return { status, isAnswered: rows.some(({ outcome }) => outcome === "pass") };
  }
  return undefined;
}

async function convertedResults(
  expectation: Expectation,
  conversions: readonly Conversion[],
  run: SuiteRun,
): Promise<JsonObject[]> {
  const written = objectAt(expectation.source.value) ?? {};
  const owner = conversions.find(({ original }) =>
    original.policies.some(({ facts }) =>
      [facts.name, qualifiedName(facts), `default/${facts.name}`].includes(expectation.policy),
    ),
  );
  if (!owner) return [written];
  const isNamed = (name: string): boolean =>
    !expectation.rule ||
    [name, `autogen-${name}`.slice(0, 63), `autogen-cronjob-${name}`.slice(0, 63)].includes(expectation.rule);
  const {
    rule: _rule,
    status: _status,
    resource: _resource,
    resourceSpecs: _specs,
    resources: _resources,
    isCleanupPolicy: _cleanup,
    ...kept
  } = written;
  const { patchedResources: _objects, patchedResource: _object, ...unpatched } = kept;
  const mutations = owner.rules.flatMap(({ policies }) => policies).filter(isMutation);
  const other = COUNTERPARTS[expectation.status];
  const entries = new Map<string, JsonObject>();
  const add = (fields: JsonObject, policy: JsonObject, result: Status, resources: readonly string[]): void => {
    const entry = { ...fields, policy: nameOf(policy), [`is${familyOf(policy)}`]: true };
    const key = JSON.stringify([entry, result]);
    const all = [...new Set([...stringsAt(entries.get(key), "resources"), ...resources])];
    entries.set(key, { ...entry, ...(all.length > 0 && { resources: all }), result });
  };
  for (const policy of owner.rules.filter(({ name }) => isNamed(name)).flatMap(({ policies }) => policies)) {
    for (const resources of expectation.resources.length > 0 ? expectation.resources.map((each) => [each]) : [[]]) {
      const wanted = { ...expectation, resources };
      const statuses = other ? [expectation.status, other] : [expectation.status];
      const whole = await statusOf(run, wanted, policy, statuses);
      if (whole) {
        add(kept, policy, whole.status, resources);
        continue;
      }
      // The expected object is the one after the last rule, so the policy of that rule must vouch for it.
      const isEarly = expectation.patched && expectation.status !== "fail" && mutations.includes(policy);
      const own = isEarly ? await statusOf(run, { ...wanted, patched: undefined }, policy, statuses) : undefined;
      let last: { readonly policy: JsonObject; readonly status: Status } | undefined;
      for (const later of own ? mutations.slice(mutations.indexOf(policy) + 1) : []) {
        const found = await statusOf(run, wanted, later, ["pass", "skip"]);
        if (found?.isAnswered) last = { policy: later, status: found.status };
      }
      if (!own || !last)
        decline(
          `the conversion does not give ${expectation.status} for ${resources[0] ?? "every resource"}`,
          "see whether the original suite passes, and whether it relies on lookups that it does not mock",
        );
      add(unpatched, policy, own.status, resources);
      add(kept, last.policy, last.status, resources);
    }
  }
  return entries.size > 0
    ? [...entries.values()]
    : decline(`the policy has no rule ${expectation.rule}`, "correct the suite");
}

function checkMocks({ surroundings: { values }, checks }: Suite): void {
  const given = [
    values.global,
    ...values.policies.flatMap(({ rules, resources }) => [...rules, ...resources].map((each) => each.values)),
  ];
  const mocked = given.flatMap(Object.keys).find((name) => !/^request\.(operation$|object\.|oldObject\.)/.test(name));
  if (mocked)
    decline(
      `it gives a value to ${mocked}, and a CEL policy has no such variable`,
      "put the objects that the policy reads in a context file",
    );
  if (checks.length > 0)
    within(["checks"], () => decline("checks on a rule's result cannot be converted", "write them as results"));
}

/**
 * A suite for the converted policies, each of whose results has been run. `conversionsIn` gives those of a file or
 * folder, or undefined if one of its policies was not converted. Throws Declined or InputProblem.
 */
export async function convertSuite(
  document: Document,
  conversionsIn: (path: string) => readonly Conversion[] | undefined,
): Promise<ConvertedSuite> {
  const written = objectAt(document.value) ?? {};
  const located = (path: string): string => resolve(dirname(document.file), path);
  const conversions = stringsAt(written, "policies").flatMap(
    (path) =>
      conversionsIn(located(path)) ??
      within(["policies"], () => decline(`${path} was not converted`, "convert it first")),
  );
  const suite = loadSuite(document, {});
  checkMocks(suite);
  const [policies, exceptions] = [
    conversions.flatMap(({ converted }) => converted.policies),
    conversions.flatMap(({ converted }) => converted.exceptions),
  ];
  const isLoaded = (name: string): boolean => suite.loaded.exceptions.some((each) => name.startsWith(each.name));
  const kept = suite.loaded.policies.filter(({ facts }) => facts.dialect === "cel");
  const set = new PolicySet(
    [...policies, ...kept],
    exceptions.filter(({ name }) => isLoaded(name)),
  );
  if (suite.loaded.exceptions.some((each) => !exceptions.some(({ name }) => name.startsWith(each.name))))
    within(["exceptions"], () => decline("its exceptions were not converted", "name them on the command line"));
  const run = new SuiteRun({
    ...suite,
    loaded: { ...suite.loaded, policies: [...set.policies] },
    surroundings: { ...suite.surroundings, set },
  });
  const results: JsonObject[] = [];
  for (const expectation of suite.expectations)
    results.push(...(await convertedResults(expectation, conversions, run)));
  const needs = [
    ...pathsAt(written, FILE_FIELDS),
    ...objectsAt(written, "results").flatMap((result) => pathsAt(result, RESULT_FILE_FIELDS)),
  ];
  const distinct = [...new Map(results.map((each) => [canonicalJson(each), each])).values()];
  return { document: { ...written, results: distinct }, needs: [...new Set(needs.map(located))] };
}
