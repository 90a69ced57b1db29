import { hasTrait } from "../../../engine/facts.ts";
import { PolicySet } from "../../../engine/policy-set.ts";
import { Session } from "../../../evaluate/session.ts";
import type { Manifest } from "../../../manifests/documents.ts";
import { OfflineEvaluator } from "../../../offline/evaluator.ts";
import { loadPolicies } from "../../../offline/policies.ts";
import { offlineSurroundings } from "../../../offline/surroundings.ts";
import { NO_VALUES } from "../../../offline/values.ts";
import type { JsonObject } from "../../../values/json.ts";
import { keyOf } from "../../../values/objects.ts";
import type { ClusterChoice } from "../../apply/cluster.ts";
import { decline } from "../declined.ts";
import { differenceBetween, effectsOf, type Pair } from "./compare.ts";

const HINT =
  "for a custom kind, give its CRD with --crd. Otherwise, if the API server accepts this object, keep this policy as it is, and report this";

function surroundingsOf(objects: readonly JsonObject[]): ReturnType<typeof offlineSurroundings> {
  return offlineSurroundings({ loaded: loadPolicies([]), values: NO_VALUES, objects });
}

/**
 * Gives a function that compares a pair on the creation of each of these objects, which lookups find too.
 * It names those that were judged.
 */
export function comparisonOnFiles(manifests: readonly Manifest[]): (pair: Pair) => Promise<string[]> {
  const surroundings = surroundingsOf(manifests.map(({ value }) => value));
  const evaluator = new OfflineEvaluator(surroundings);
  return async (pair) => {
    const judged: string[] = [];
    for (const [at, manifest] of manifests.entries()) {
      const session = new Session({ ...surroundings, fixedRandom: 0.5 });
      const before = await evaluator.evaluate(manifest.value, { set: pair.original, session, omitsFields: true });
      const after = await evaluator.evaluate(manifest.value, { set: pair.converted, session, omitsFields: true });
      const difference = differenceBetween(
        effectsOf(before, before.submitted, pair),
        effectsOf(after, after.submitted, pair),
      );
      if (difference)
        decline(
          `the conversion differs in ${difference}, on ${manifest.value.kind} ${keyOf(manifest.value)} at ${manifest.file}:${manifest.lineOf()}`,
          HINT,
        );
      if (before.results.length > 0) judged.push(`manifest ${at}`);
    }
    return judged;
  };
}

/** Compares a pair on the stored objects that it may match, and names them. Nothing is written. */
export async function compareInCluster(pair: Pair, choice: ClusterChoice): Promise<string[]> {
  const { evaluateCluster } = await import("../../apply/cluster.ts");
  const varies = pair.original.policies.some(({ facts }) => hasTrait(facts, "varies"));
  // Objects are listed for both, so that one which only either of them selects is compared too.
  const set = new PolicySet([...pair.original.policies, ...pair.converted.policies]);
  const judged: string[] = [];
  // An error thrown during the visit would end the whole command.
  let first: string | undefined;
  await evaluateCluster({ ...surroundingsOf([]), set }, [], choice, async ({ written, evaluator }) => {
    const effectsUnder = async (own: PolicySet): Promise<Record<string, string>> => {
      const outcome = await evaluator.evaluate(written, { set: own });
      // Two runs see different times and random values, so only their verdicts can be compared.
      return Object.fromEntries(
        Object.entries(effectsOf(outcome, outcome.submitted, pair)).filter(
          ([name]) => !varies || name.includes("rules"),
        ),
      );
    };
    const difference = differenceBetween(await effectsUnder(pair.original), await effectsUnder(pair.converted));
    if (difference) first ??= `the conversion differs in ${difference}, on ${written.kind} ${keyOf(written)}`;
    judged.push(`${written.apiVersion} ${written.kind} ${keyOf(written)}`);
  });
  return first ? decline(first, HINT) : judged;
}
