import type { Template } from "../../../lang/template/document.ts";
import { isArray, isObject, type Json, type JsonArray, stringAt } from "../../../values/json.ts";
import { didYouMean } from "../../../values/suggest.ts";
import type { Verdict } from "../../result.ts";
import type { Scope } from "../context/scope.ts";
import { withActivity } from "../errors.ts";
import { checkFields } from "../fields.ts";
import type { Place } from "../place.ts";
import { OPERATORS } from "./operators.ts";

export interface Outcome {
  readonly holds: boolean;
  /** The messages of the conditions that decided. Their variables are not yet filled in. */
  readonly message: string;
  /** The first variable of the condition that decided last. */
  readonly subject?: string;
}

export type Conditions = (scope: Scope) => Outcome;

interface Condition {
  readonly holds: (scope: Scope) => boolean;
  readonly message: string;
  readonly subject: string | undefined;
}

const NO_CONDITIONS: readonly Condition[] = [];
const HOLDS: Outcome = { holds: true, message: "" };

/** Whether a condition compares the operation with a constant that names DELETE, and holds for that operation. */
function asksForDeletion(
  operator: (key: Json, value: Json) => boolean,
  key: Json | undefined,
  value: Json | undefined,
  reads: readonly (readonly string[])[],
): boolean {
  // A context entry may hold the operation too.
  const mayBeOperation = reads.some(([name, field]) => name !== "request" || field === "operation");
  const namesIt = [key, value].flat().some((each) => typeof each === "string" && each.includes("DELETE"));
  if (!mayBeOperation || !namesIt) return false;
  try {
    return operator(key ?? "DELETE", value ?? "DELETE");
  } catch {
    // The same mistake is the rule's error when it runs.
    return false;
  }
}

/** Each item of a key is compared with the whole value, which may be a list written as text. */
function sizeOf(value: Json): number {
  return isArray(value) ? value.length : typeof value === "string" ? 1 + (value.length >> 3) : 1;
}

function reader({ constant, fill }: Template, activity: string): (scope: Scope) => Json {
  return constant === undefined ? withActivity(activity, fill) : () => constant;
}

function compileCondition(condition: Json, place: Place, step: "precondition" | "check"): Condition {
  const { site } = place;
  const spec = checkFields(condition, ["key", "operator", "value", "message"], site);
  const name = stringAt(spec, "operator") ?? "";
  const operator = [...OPERATORS].find(([known]) => known.toLowerCase() === name.toLowerCase())?.[1];
  if (!operator) site.at("operator").error("invalid", `unknown operator "${name}"`, didYouMean(name, OPERATORS.keys()));
  const reads: (readonly string[])[] = [];
  const side = (name: string): Template =>
    place.at(name).template(spec[name] ?? null, "value", (path) => reads.push(path));
  const [key, value] = [side("key"), side("value")];
  if (step === "precondition" && operator && asksForDeletion(operator, key.constant, value.constant, reads))
    site.traits.add("asksForDeletion");
  const message = stringAt(spec, "message") ?? "";
  place.at("message").template(message, "message");
  const readKey = reader(key, "failed to substitute variables in condition key");
  const readValue = reader(value, "failed to substitute variables in condition value");
  const { tracer } = site;
  const holds = (scope: Scope): boolean => {
    const left = readKey(scope);
    const right = readValue(scope);
    scope.host.spend((isArray(left) ? left.length : 1) * sizeOf(right));
    const held = operator?.(left, right) === true;
    if (tracer) site.trace(step, name, { key: left, value: right, holds: held });
    return held;
  };
  return {
    holds,
    message,
    subject: [spec.key, spec.value].find((side): side is string => typeof side === "string" && side.includes("{{")),
  };
}

function append(messages: string, { message }: Condition): string {
  return messages && message ? `${messages}; ${message}` : messages || message;
}

/** `any` and `all` lists, or the older plain list, which means `all`. No conditions at all hold. */
export function compileConditions(
  conditions: Json | undefined,
  place: Place,
  step: "precondition" | "check" = "check",
): Conditions {
  if (conditions === undefined || conditions === null) return () => HOLDS;
  const compileList = (list: JsonArray, at: Place): Condition[] =>
    list.map((each, index) => compileCondition(each, at.at(index), step));
  const spec = isArray(conditions) ? {} : checkFields(conditions, ["any", "all"], place.site);
  const [any, named] = (["any", "all"] as const).map((mode) => {
    const list = spec[mode] ?? undefined;
    if (list !== undefined && !isArray(list))
      place.site.at(mode).error("schema", `expected a list, found ${isObject(list) ? "a map" : "a value"}`);
    return isArray(list) ? compileList(list, place.at(mode)) : undefined;
  });
  const all = isArray(conditions) ? compileList(conditions, place) : (named ?? []);

  return (scope) => {
    let met = "";
    let unmet = "";
    let decider: Condition | undefined;
    for (const condition of any ?? NO_CONDITIONS) {
      if (condition.holds(scope)) {
        decider = condition;
        break;
      }
      unmet = append(unmet, condition);
    }
    if (any && !decider) return { holds: false, message: unmet };
    if (decider) met = decider.message;
    for (const condition of all) {
      if (!condition.holds(scope)) return { holds: false, message: append(unmet, condition) };
      met = append(met, condition);
      if (condition.subject) decider = condition;
    }
    return { holds: true, message: met, subject: decider?.subject };
  };
}

const NOT_MET: Verdict = { status: "skip", message: "preconditions not met" };

/** Gives the `skip` for preconditions that do not hold. */
export function compilePreconditions(
  conditions: Json | undefined,
  owner: Place,
): (scope: Scope) => Verdict | undefined {
  if (conditions === undefined || conditions === null) return () => undefined;
  const evaluate = withActivity(
    "failed to evaluate preconditions",
    compileConditions(conditions, owner.at("preconditions"), "precondition"),
  );
  return (scope) => {
    const { holds, message } = evaluate(scope);
    return holds ? undefined : message ? { status: "skip", message: `${NOT_MET.message}; ${message}` } : NOT_MET;
  };
}
