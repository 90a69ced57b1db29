import { backgroundRules, type RuleOptions } from "../../cluster/generated/rules.ts";
import type { CompiledPolicy } from "../../engine/policy.ts";
import type { PolicySet } from "../../engine/policy-set.ts";
import type { Request } from "../../engine/request.ts";
import { runPipeline, TRIGGERED_PHASES } from "../../evaluate/pipeline.ts";
import { LookupFailed } from "../../lang/host.ts";
import { stringAt } from "../../values/json.ts";
import type { BackgroundDeps } from "./deps.ts";
import { enqueue } from "./update-request.ts";

type Deps = Pick<BackgroundDeps, "client" | "names" | "evaluator" | "identities" | "handover">;

/** Whether any of some rules may have work to do. No lookup is made: a rule that needs one may. */
async function mayApply(
  deps: Deps,
  set: PolicySet,
  policy: CompiledPolicy,
  rules: readonly RuleOptions[],
  request: Request,
): Promise<boolean> {
  let asked = false;
  const world = {
    answer(): never {
      asked = true;
      throw new LookupFailed("not looked up at admission", "refused");
    },
  };
  const session = deps.evaluator.session({ world, allowNamespacedHttp: true });
  const phases = TRIGGERED_PHASES.filter((phase) => rules.some(({ facts }) => facts.type === phase));
  const { results } = await runPipeline(session, set.only(policy), request, { phases, asksEveryPolicy: true });
  return (
    asked ||
    results.some(
      ({ rule, status, exceptions }) =>
        (status !== "skip" || exceptions) && rules.some(({ name }) => name === rule || rule === ""),
    )
  );
}

async function concerns(
  deps: Deps,
  set: PolicySet,
  policy: CompiledPolicy,
  request: Request,
  fromBackground: boolean,
): Promise<boolean> {
  const rules = backgroundRules(policy.facts);
  const firing = rules.filter(
    (rule) =>
      !(fromBackground && rule.skipsBackgroundRequests) && (request.operation !== "DELETE" || rule.firesOnDelete),
  );
  if (await mayApply(deps, set, policy, firing, request)) return true;
  // What was generated for the trigger as it was may have to follow it, or go.
  const synchronized = rules.filter(({ synchronize }) => synchronize);
  const { oldObject, subResource } = request;
  if (!oldObject || subResource) return false;
  for (const operation of ["CREATE", "UPDATE"] as const) {
    const before = { ...request, operation, object: oldObject, requester: undefined, wire: undefined };
    if (await mayApply(deps, set, policy, synchronized, before)) return true;
  }
  return false;
}

/** Whether serving a request twice, here and in Kyverno, does no more than serving it once. */
function isRepeatable({ facts }: CompiledPolicy): boolean {
  return backgroundRules(facts).every((rule) => rule.facts.type === "generate" && !rule.volatile);
}

/** For admission: queues the work that a request may cause, one UpdateRequest per policy. */
export async function queueTriggered(deps: Deps, request: Request, set: PolicySet): Promise<void> {
  const { handover } = deps;
  const fromBackground =
    handover?.isKyvernosBackground(stringAt(request.requester?.userInfo, "username")) ||
    (await deps.identities.isFromBackground(request));
  const policies = new Set(TRIGGERED_PHASES.flatMap((phase) => set.candidates(phase, request)));
  await Promise.all(
    [...policies].map(async (policy) => {
      if (!(await concerns(deps, set, policy, request, fromBackground))) return;
      // The rest is queued even while Kyverno serves it, since Kyverno may stop before it has stored its own request.
      if (handover && !isRepeatable(policy) && (await handover.isKyvernos("triggers"))) return;
      const isSpare = handover?.kyvernoHearsTriggers === true;
      await enqueue(deps.client, deps.names, policy.facts, request, { fromBackground, isSpare });
    }),
  );
}
