import { JmespathSyntaxError } from "../../../lang/jmespath/errors.ts";
import { compileText, TemplateError } from "../../../lang/template/text.ts";
import { memoize } from "../../../values/bounded-cache.ts";
import { type FieldPath, pathOf } from "../../../values/field-path.ts";
import { goTypeName } from "../../../values/go-format.ts";
import { arrayAt, isArray, isObject, type Json, type JsonObject } from "../../../values/json.ts";
import type { Verdict } from "../../result.ts";
import { compileConditions } from "../conditions/compile.ts";
import type { Scope } from "../context/scope.ts";
import { isDataError, withActivity } from "../errors.ts";
import { checkFields, presentFields } from "../fields.ts";
import type { Loop } from "../loop.ts";
import { compileLoop, LOOP_FIELDS } from "../loop.ts";
import type { Place } from "../place.ts";
import { compilePattern, type Mismatch, type PatternTest, slashPath } from "./pattern.ts";
import { fieldReadBy } from "./subject.ts";

/** `element` is what patterns describe within a loop. Undefined means that there was nothing to check. */
export type Check = (scope: Scope, element?: JsonObject) => Verdict | undefined;

export interface Wording {
  readonly rule: string;
  /** `validate.message`, with its variables not yet filled in. */
  readonly message: string;
}

export const CHECK_FIELDS: readonly string[] = ["deny", "pattern", "anyPattern", "foreach"];

/** The check that `spec` holds: a `validate` block, or one of its loops. */
export function compileCheck(spec: JsonObject, place: Place, wording: Wording, depth = 0): Check {
  const [kind] = presentFields(spec, CHECK_FIELDS);
  if (kind === "deny") return compileDeny(spec.deny, place.at(kind), wording);
  if (kind === "pattern") return compileSinglePattern(spec.pattern ?? null, place.at(kind), wording);
  if (kind === "anyPattern") return compileAnyPattern(spec.anyPattern ?? null, place.at(kind), wording);
  if (kind === undefined) place.site.error("invalid", `one of ${CHECK_FIELDS.join(", ")} must be specified`);
  return compileLoops(spec, place, wording, depth);
}

const compileMessage = memoize((message) => compileText(message, { path: [] }));

/** Undefined where a variable cannot be filled in: a message never changes a verdict. */
function fillMessage(message: string, scope: Scope): Json | undefined {
  try {
    const compiled = compileMessage(message);
    return typeof compiled === "string" ? compiled : compiled(scope);
  } catch (error) {
    if (error instanceof TemplateError || error instanceof JmespathSyntaxError) return undefined;
    throw error;
  }
}

function within(scope: Scope, element: Json | undefined, path: FieldPath): FieldPath | undefined {
  if (element === undefined) return path;
  const base = scope.request.wantsFields ? pathOf(scope.request.object, element) : undefined;
  return base && [...base, ...path];
}

function compileDeny(deny: Json | undefined, place: Place, { rule, message }: Wording): Check {
  const conditions = withActivity(
    "failed to check deny conditions",
    compileConditions(checkFields(deny, ["conditions"], place.site).conditions, place.at("conditions")),
  );
  const passed: Verdict = { status: "pass", message: `validation rule '${rule}' passed.` };
  return (scope) => {
    const outcome = conditions(scope);
    if (!outcome.holds) return passed;
    const text = [message, outcome.message].filter(Boolean).join("; ");
    const filled = text ? (fillMessage(text, scope) ?? outcome.message) : `validation error: rule ${rule} failed`;
    const read = scope.request.wantsFields ? fieldReadBy(outcome.subject) : undefined;
    return {
      status: "fail",
      message:
        typeof filled === "string"
          ? filled
          : "the produced message didn't resolve to a string, check your policy definition.",
      path: read && within(scope, read.inElement ? (scope.variable("element") ?? null) : undefined, read.path),
    };
  };
}

function hasVariableKey(pattern: Json): boolean {
  if (isArray(pattern)) return pattern.some(hasVariableKey);
  return (
    isObject(pattern) && Object.entries(pattern).some(([key, value]) => key.includes("{{") || hasVariableKey(value))
  );
}

/** A pattern without variables is compiled once. */
function compilePatterns(
  value: Json,
  place: Place,
  split: (filled: Json) => readonly Json[],
): (scope: Scope) => readonly PatternTest[] {
  const { constant, fill } = place.template(value);
  // A failure names the key that it stopped at.
  if (constant === undefined && hasVariableKey(value)) place.site.traits.add("quotesValues").add("computesKeys");
  const compile = (filled: Json): PatternTest[] => split(filled).map(compilePattern);
  const filled = withActivity("variable substitution failed", fill);
  if (constant === undefined) return (scope) => compile(filled(scope));
  const tests = compile(constant);
  return () => tests;
}

/** `validation error: MESSAGE. DETAIL` */
function failureMessage({ rule, message }: Wording, scope: Scope, detail: string, cause: () => string): string {
  if (!message) return `validation error: ${detail}`;
  const filled = fillMessage(message, scope);
  if (filled === undefined)
    return `validation error: variables substitution error in rule ${rule} execution error: ${cause()}`;
  const text = String(filled);
  return `validation error: ${text}${text.endsWith(".") ? "" : "."} ${detail}`;
}

function traceMismatch(place: Place, found: Mismatch | undefined, path: FieldPath | undefined): void {
  place.site.trace("check", found?.text() ?? "the pattern matches", found === undefined, path);
}

function compileSinglePattern(pattern: Json, place: Place, wording: Wording): Check {
  const tests = compilePatterns(pattern, place, (filled) => [filled]);
  const passed: Verdict = { status: "pass", message: `validation rule '${wording.rule}' passed.` };
  const { tracer } = place.site;
  return (scope, element) => {
    const test = tests(scope)[0];
    const subject = element ?? scope.request.object;
    if (!subject || !test) return undefined;
    const found = test(subject, scope.host, element !== undefined);
    const path = found && (found.kind !== "skip" || tracer) ? within(scope, element, found.path) : undefined;
    if (tracer) traceMismatch(place, found, path);
    if (!found) return passed;
    if (found.kind === "skip") return { status: "skip", message: found.text() };
    const detail = found.isInconclusive
      ? `execution error: ${found.text()}`
      : `failed at path ${slashPath(found.path)}`;
    return {
      status: found.isInconclusive ? "error" : "fail",
      message: failureMessage(wording, scope, `rule ${wording.rule} ${detail}`, found.text),
      path,
    };
  };
}

function compileAnyPattern(patterns: Json, place: Place, wording: Wording): Check {
  const { rule } = wording;
  if (!isArray(patterns)) place.site.error("schema", "anyPattern must be a list of patterns");
  const tests = compilePatterns(patterns, place, (filled) => (isArray(filled) ? filled : []));
  const passes = (isArray(patterns) ? patterns : []).map(
    (_, index): Verdict => ({ status: "pass", message: `validation rule '${rule}' anyPattern[${index}] passed.` }),
  );
  return (scope, element) => {
    const compiled = tests(scope);
    const subject = element ?? scope.request.object;
    if (!subject) return undefined;
    const mismatches: Mismatch[] = [];
    for (const test of compiled) {
      const found = test(subject, scope.host, element !== undefined);
      if (place.site.tracer)
        traceMismatch(place.at(mismatches.length), found, found && within(scope, element, found.path));
      if (!found) return passes[mismatches.length];
      mismatches.push(found);
    }
    const failures = mismatches.filter(({ kind }) => kind !== "skip");
    const describe = (found: Mismatch): string => {
      const how =
        found.kind === "skip"
          ? `skipped: ${found.text()}`
          : found.isInconclusive
            ? `failed: ${found.text()}`
            : `failed at path ${slashPath(found.path)}`;
      return `rule ${rule}[${mismatches.indexOf(found)}] ${how}`;
    };
    if (failures.length === 0) return { status: "skip", message: mismatches.map(describe).join(" ") };
    const detail = failures.map(describe).join(" ");
    const deepest = failures.reduce((best, found) => (found.path.length > best.path.length ? found : best));
    return {
      status: "fail",
      message: failureMessage(wording, scope, detail, () => detail),
      path: within(scope, element, deepest.path),
    };
  };
}

const LOOP_PASSED: Verdict = { status: "pass", message: "rule passed" };

function compileLoops(spec: JsonObject, place: Place, wording: Wording, depth: number): Check {
  const loops = arrayAt(spec, "foreach").map((each, index) => {
    const here = place.at("foreach", index);
    return compileElementsCheck(
      checkFields(each, [...LOOP_FIELDS, ...CHECK_FIELDS, "elementScope"], here.site),
      here,
      wording,
      depth,
    );
  });
  return (scope, element) => {
    let outcome: Verdict | undefined;
    for (const loop of loops) {
      const verdict = loop(scope, element);
      if (verdict && verdict.status !== "pass") return verdict;
      outcome ??= verdict;
    }
    return outcome;
  };
}

function compileElementsCheck(spec: JsonObject, place: Place, wording: Wording, depth: number): Check {
  const loop = compileLoop(spec, place, depth);
  const check = compileCheck(spec, loop.place, wording, depth + 1);
  const checkElement = (inner: Scope, subject: JsonObject | undefined): Verdict | undefined => {
    try {
      return isLeftOut(loop, inner) ? undefined : check(inner, subject);
    } catch (error) {
      if (!isDataError(error) || !(error instanceof Error)) throw error;
      return { status: "error", message: error.message };
    }
  };
  return (scope, outer) => {
    let outcome: Verdict | undefined;
    const elements = elementsOrNone(loop, scope);
    for (let index = 0; index < elements.length; index++) {
      const element = elements[index] ?? null;
      if (element === null) continue;
      if (spec.elementScope === true && !isObject(element)) {
        return {
          status: "error",
          message: `failed to process foreach: cannot use elementScope=true foreach rules for elements that are not maps, expected type=map got type=${goTypeName(element)}`,
        };
      }
      const inner = loop.enter(scope, element, index);
      const verdict = loop.once(inner, () =>
        checkElement(inner, spec.elementScope !== false && isObject(element) ? element : outer),
      );
      if (!verdict || verdict.status === "skip") continue;
      if (verdict.status === "pass") outcome = LOOP_PASSED;
      else return { ...verdict, message: `validation failure: ${verdict.message}` };
    }
    return outcome;
  };
}

/** As in Kyverno, an element whose preconditions cannot be evaluated on its data is skipped. A failed lookup is not. */
function isLeftOut(loop: Loop, inner: Scope): boolean {
  try {
    return loop.skips(inner) !== undefined;
  } catch (error) {
    if (isDataError(error)) return true;
    throw error;
  }
}

/** A list such as `keys(request.object.metadata.labels)` has no elements where there are no labels. */
function elementsOrNone(loop: Loop, scope: Scope): readonly Json[] {
  try {
    return loop.elements(scope);
  } catch (error) {
    if (isDataError(error)) return [];
    throw error;
  }
}
