import { apiResource } from "../kube/resources.ts";
import { type JsonObject, numberAt, objectsAt, stringAt } from "../values/json.ts";

/** One for each installation, in each namespace that has had a denial. */
export const DENIAL_LOGS = apiResource("keelson.dev/v1", "DenialLog", "deniallogs", true);

/** One rule's refusal of a request, and of its repeats. */
export type Denial = {
  /** Of the latest, in RFC 3339. */
  readonly at: string;
  readonly count: number;
  readonly user: string;
  readonly operation: string;
  readonly kind: string;
  readonly name: string;
  /** `Kind/name` of the object's controller, if it has one. */
  readonly owner: string;
  readonly policy: string;
  readonly rule: string;
  /** The field that decided, where one did. */
  readonly field: string;
  /** Empty where it could quote a Secret. */
  readonly message: string;
};

export const MAX_DENIALS = 50;
/** So that one user's flood leaves room for the others. */
const MAX_PER_USER = 25;
const KEPT_MS = 7 * 86_400_000;

/** A controller's tries count as one, whatever names it gives them. */
function keyOf({ user, operation, kind, name, owner, policy, rule }: Denial): string {
  return JSON.stringify([user, operation, kind, owner || name, policy, rule]);
}

/** Adds up repeats, and keeps the latest that fit, newest first. */
export function joinDenials(denials: readonly Denial[], nowMs: number): Denial[] {
  const joined = new Map<string, Denial>();
  const recent = denials
    .map((denial) => ({ denial, ageMs: nowMs - Date.parse(denial.at) }))
    .filter(({ ageMs }) => ageMs < KEPT_MS)
    .sort((a, b) => a.ageMs - b.ageMs);
  for (const { denial } of recent) {
    const key = keyOf(denial);
    const later = joined.get(key);
    joined.set(key, later ? { ...later, count: later.count + denial.count } : denial);
  }
  const byUser = new Map<string, number>();
  const kept: Denial[] = [];
  for (const denial of joined.values()) {
    byUser.set(denial.user, (byUser.get(denial.user) ?? 0) + 1);
    if ((byUser.get(denial.user) ?? 0) <= MAX_PER_USER) kept.push(denial);
  }
  return kept.slice(0, MAX_DENIALS);
}

export function denialsIn(log: JsonObject | undefined): Denial[] {
  return objectsAt(log, "denials").map((denial) => {
    const text = (key: keyof Denial): string => stringAt(denial, key) ?? "";
    return {
      ...{ at: text("at"), count: numberAt(denial, "count") ?? 1, user: text("user"), operation: text("operation") },
      ...{ kind: text("kind"), name: text("name"), owner: text("owner") },
      ...{ policy: text("policy"), rule: text("rule"), field: text("field"), message: text("message") },
    };
  });
}
