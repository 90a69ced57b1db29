import fc from "fast-check";
import { expect, test } from "vitest";
import { legacyPolicy, requestFor } from "../../test/support/engine.ts";
import { check } from "../../test/support/properties.ts";
import { runPipeline } from "../evaluate/pipeline.ts";
import { Session } from "../evaluate/session.ts";
import { compilePolicy } from "./compile.ts";
import { PolicySet } from "./policy-set.ts";

const some = (...values) => fc.subarray(values, { minLength: 1, maxLength: 2 });
const resources = fc.record(
  {
    kinds: some("Pod", "v1/Pod", "Pod/exec", "Pod/*", "apps/v1/Deployment", "apps/v1beta1/Deployment", "*/scale"),
    operations: some("CREATE", "UPDATE"),
    namespaces: some("a", "b"),
    names: some("x", "y"),
  },
  { requiredKeys: ["kinds"] },
);
const block = fc.array(fc.record({ resources }), { minLength: 1, maxLength: 2 }).map((any) => ({ any }));
const policies = fc
  .tuple(fc.record({ match: block, exclude: block }, { requiredKeys: ["match"] }), fc.constantFrom("", "", "a"))
  .map(([blocks, namespace]) => legacyPolicy(JSON.stringify({ ...blocks, validate: { deny: {} } }), {}, namespace));
const requests = fc
  .record({
    type: fc.constantFrom(["v1", "Pod"], ["apps/v1", "Deployment"], ["batch/v1", "CronJob"]),
    version: fc.constantFrom("v1", "v1beta1"),
    subResource: fc.constantFrom("", "", "exec", "scale", "ephemeralcontainers"),
    operation: fc.constantFrom("CREATE", "UPDATE"),
    namespace: fc.constantFrom("a", "b", ""),
    name: fc.constantFrom("x", "y"),
  })
  .map(({ type: [apiVersion, kind], version, subResource, operation, namespace, name }) => {
    const request = requestFor({ apiVersion, kind, metadata: { name, namespace } }, { operation, subResource });
    return { ...request, resource: { ...request.resource, version }, parentKind: subResource ? kind : undefined };
  });

function matchedRules(set, request, asksEveryPolicy) {
  const session = new Session({ world: { answer: () => null } });
  return runPipeline(session, set, request, { asksEveryPolicy }).results.map(({ rule }) => rule);
}

test("what is kept for a sort of request never changes which rules match", () => {
  let matched = 0;
  check(
    fc.property(policies, fc.array(requests, { minLength: 20, maxLength: 20 }), (document, sequence) => {
      const set = new PolicySet([compilePolicy(document).compiled]);
      // A traced policy asks every rule afresh.
      const afresh = new PolicySet([compilePolicy(document, { tracer() {} }).compiled]);
      for (const request of sequence) {
        const rules = matchedRules(set, request, false);
        expect(rules).toEqual(matchedRules(afresh, request, true));
        matched += rules.length;
      }
    }),
    300,
  );
  expect(matched).toBeGreaterThan(100);
});
