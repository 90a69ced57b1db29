import { qualifiedName } from "../engine/facts.ts";
import type { PolicySet } from "../engine/policy-set.ts";
import { type Request, subjectOf } from "../engine/request.ts";
import type { RuleResult } from "../engine/result.ts";
import { formatApiVersion } from "../values/api-version.ts";
import { nameOf, uidOf } from "../values/objects.ts";
import type { EventRecorder, PolicyEvent } from "./events.ts";

export interface EventSubject {
  readonly request: Request;
  readonly results: readonly RuleResult[];
  /** Whether the request was denied, so that its object does not exist. */
  readonly blocked: boolean;
  readonly source: PolicyEvent["source"];
  /** Those that gave the results. */
  readonly policies: Pick<PolicySet, "exceptionsFor">;
}

/** Records the Events that Kyverno does for a set of results: on the policy, and on the resource or the exception. */
export function recordResultEvents(events: Pick<EventRecorder, "record" | "wantsSuccess">, about: EventSubject): void {
  const { request, results, blocked, source } = about;
  const announcesSuccess =
    !blocked && (events.wantsSuccess("Resource Passed") || events.wantsSuccess("Resource Mutated"));
  if (!announcesSuccess && results.every(({ status }) => status === "pass")) return;

  const subject = subjectOf(request);
  const name = request.name || nameOf(subject);
  const metadata = { namespace: request.namespace, name, uid: uidOf(subject) };
  const resource = { apiVersion: formatApiVersion(request.kind), kind: request.kind.kind, metadata };
  const described = `${request.kind.kind} ${request.namespace ? `${request.namespace}/` : ""}${name}`;
  const action = blocked ? "Resource Blocked" : "Resource Passed";

  for (const result of results) {
    const { policy, rule, status, message } = result;
    const common = { source, regarding: policy.document, related: resource };
    if (status === "fail" || status === "warn" || status === "error") {
      const violation = { type: "Warning", reason: "PolicyViolation", action } as const;
      const outcome = `${rule && `[${rule}] `}${status}${blocked ? " (blocked)" : ""}`;
      events.record({ message: `${described}: ${outcome}${message && `; ${message}`}`, ...common, ...violation });
      if (blocked || !name || request.operation === "DELETE") continue;
      events.record({
        source,
        regarding: resource,
        message: `policy ${policy.name}/${rule} ${status}: ${message}`,
        ...violation,
      });
    } else if (status === "skip" && result.exceptions?.length) {
      const skipped = { type: "Normal", reason: "PolicySkipped", action: "Resource Passed" } as const;
      const cause = `resource ${described} was skipped from rule ${rule} due to policy exceptions ${result.exceptions.join(", ")}`;
      events.record({ ...common, ...skipped, message: cause });
      for (const exceptionName of result.exceptions) {
        const regarding = about.policies
          .exceptionsFor(policy)
          .find((exception) => qualifiedName(exception) === exceptionName)?.document;
        const effect = `resource ${described} was skipped from policy rule ${qualifiedName(policy)}/${rule}`;
        if (regarding) events.record({ ...common, ...skipped, regarding, message: effect });
      }
    } else if (status === "pass" && announcesSuccess) {
      const mutated = result.type === "mutate";
      const success = mutated ? "Resource Mutated" : "Resource Passed";
      const spoiled = results.some(
        (other) => other.policy === policy && other.status !== "pass" && other.status !== "skip",
      );
      if (spoiled || !events.wantsSuccess(success)) continue;
      const text = mutated ? `${described} is successfully mutated` : `${described}: pass`;
      events.record({ ...common, type: "Normal", reason: "PolicyApplied", action: success, message: text });
    }
  }
}
