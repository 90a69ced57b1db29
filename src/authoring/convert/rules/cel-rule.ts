import { moveExpression } from "../../../engine/cel/autogen.ts";
import { parse } from "../../../lang/cel/parser.ts";
import { dottedName, stringLiteral, walk } from "../../../lang/cel/syntax.ts";
import { type JsonObject, objectAt, objectsAt, stringAt } from "../../../values/json.ts";
import { BOOL, MAP, shapeOf } from "../cel/shape.ts";
import { type Cel, choose, defined, FALSE, literal, named, RAISE, TRUE } from "../cel/tree.ts";
import { noteReads } from "../check/reads.ts";
import { decline, within } from "../declined.ts";
import { Trouble } from "../expressions/trouble.ts";
import { LIMITS } from "../limits.ts";
import { POD_FIELD, Subject } from "../subject.ts";
import type { Frame, Source } from "./draft.ts";

const POD_READ = new RegExp(`(?:request\\.)?(object|oldObject)\\.${POD_FIELD}(\\.metadata\\b)?`, "g");

/** Edits at the spans of the syntax tree, so that strings, comments and layout stay as written. */
function renamed(source: string, replace: (name: string) => string | undefined): string {
  const edits: { start: number; end: number; text: string }[] = [];
  walk(parse(source), (node, locals) => {
    const isField = (node.kind === "access" || node.kind === "has") && node.operand.kind === "name";
    const name = isField ? `${dottedName(node.operand)}.${stringLiteral(node.key)}` : dottedName(node);
    const text = name && !locals.includes(name.split(".")[0] ?? "") ? replace(name) : undefined;
    if (text === undefined || edits.some(({ start, end }) => start <= node.start && node.end <= end)) return;
    if (node.kind === "has" || (node.kind === "access" && node.optional))
      decline(`a test for the presence of ${name} cannot be converted`, "set allowExistingViolations: false");
    edits.push({ start: node.start, end: node.end, text });
  });
  return edits
    .sort((a, b) => b.start - a.start)
    .reduce((text, edit) => text.slice(0, edit.start) + edit.text + text.slice(edit.end), source);
}

/** The parentheses go on lines of their own where a comment could swallow one. */
function grouped(expression: string): string {
  return /\n|\/\//.test(expression) ? `(\n  ${expression.replaceAll("\n", "\n  ")}\n)` : `(${expression})`;
}

function paramsOf({ rule, setting }: Source, subject: Subject, frame: Frame): string | undefined {
  const [kind, reference] = [
    objectAt(rule, "validate", "cel", "paramKind"),
    objectAt(rule, "validate", "cel", "paramRef"),
  ];
  if (!kind || !reference) return undefined;
  if (!reference.name || reference.parameterNotFoundAction !== "Deny")
    within(["validate", "cel", "paramRef"], () =>
      decline("only one parameter by name, whose absence denies, can be converted"),
    );
  const { resource, namespaced } = setting.lookups.catalog.byKind(String(kind.apiVersion), String(kind.kind));
  const namespace =
    reference.namespace || namespaced === false ? literal(stringAt(reference, "namespace") ?? "") : subject.namespace;
  const found = setting.lookups.get(
    String(kind.apiVersion),
    resource,
    namespace,
    literal(reference.name ?? ""),
    new Trouble(),
  );
  for (const { expression } of objectsAt(rule, "validate", "cel", "variables").concat(
    objectsAt(rule, "validate", "cel", "expressions"),
  ))
    noteReads(String(expression), new Map([["params", found]]));
  return frame.text(defined("params", found));
}

/**
 * The validations of a `validate.cel` rule, which keep their own text. `runs` is what the match conditions leave to
 * test, and `ranBefore` says whether the rule would have judged the old object, where its violation excuses an update.
 */
export function celValidations(
  source: Source,
  frame: Frame,
  runs: Cel,
  ranBefore: Cel | undefined,
  letsErrorsIn: boolean,
): JsonObject[] {
  const { rule, setting } = source;
  const [own = [], checks = []] = ["variables", "expressions"].map((key) => objectsAt(rule, "validate", "cel", key));
  const preconditions = objectsAt(rule, "celPreconditions");
  if (letsErrorsIn)
    decline(
      "an error in this rule's expressions denies, and under failurePolicy Ignore a ValidatingPolicy's would not",
      "set failurePolicy: Fail",
    );
  frame.variables.reserve(own.map(({ name }) => String(name)));
  if (objectAt(rule, "validate", "cel")?.generate === true)
    setting.notes.add("No ValidatingAdmissionPolicy is generated from it any more.");
  // On DELETE these expressions see no object, unlike the rule's preconditions.
  const prefix = rule.preconditions && source.operations.includes("DELETE") ? "new" : "";
  const subject = new Subject(setting, ["UPDATE"], { object: "object", oldObject: "oldObject", prefix });
  const earlier = new Subject(setting, ["DELETE"]);
  const params = paramsOf(source, subject, frame);
  const moved = (text: string): string => (setting.controllers.length > 0 ? moveExpression(text, [POD_FIELD]) : text);
  const finished = (text: string): string =>
    renamed(text, (name) => (name === "params" ? params : undefined)).replace(
      POD_READ,
      (_all, root: string, metadata?: string) => {
        const { described, hasPod } = root === "object" ? subject : earlier;
        const pod = frame.text(described);
        const name = `${pod.slice("variables.".length)}Metadata`;
        return metadata
          ? frame.text(defined(name, choose(hasPod, named(`${pod}.?metadata.orValue({})`, shapeOf(MAP)), RAISE)))
          : pod;
      },
    );
  const now = (text: unknown): string => finished(moved(String(text).trim()));
  const OLD: Readonly<Record<string, string>> = {
    object: "oldObject",
    oldObject: "dyn(null)",
    "request.object": "oldObject",
    "request.oldObject": "dyn(null)",
    "request.operation": "'CREATE'",
  };
  const old = (text: unknown): string =>
    finished(
      renamed(moved(String(text).trim()), (name) =>
        name.startsWith("variables.") ? `${name}Before` : Object.hasOwn(OLD, name) ? OLD[name] : undefined,
      ),
    );
  const variable = (name: string, expression: string): string =>
    frame.text(defined(name, named(expression, shapeOf(BOOL))));

  const known = new Map([
    ["object", subject.object],
    ["oldObject", subject.object],
  ]);
  for (const { name, expression } of [...own, ...preconditions, ...checks]) {
    const value = noteReads(moved(String(expression)), known);
    if (value && name) known.set(`variables.${name}`, value);
  }
  for (const { name, expression } of own) frame.variables.add(String(name), now(expression));
  const allOf = (tests: readonly string[]): string =>
    tests.length === 1 ? tests.join("") : tests.map(grouped).join(" &&\n");
  const guards = [
    ...(runs.id === TRUE.id ? [] : [frame.text(defined("isMatched", runs))]),
    ...(preconditions.length > 0
      ? [variable("meetsPreconditions", allOf(preconditions.map(({ expression }) => now(expression))))]
      : []),
  ];
  const failsIn = (read: typeof now): string => `!${grouped(allOf(checks.map(({ expression }) => read(expression))))}`;
  let excuse: string | undefined;
  if (ranBefore && ranBefore.id !== FALSE.id) {
    setting.notes.add(LIMITS.oldObjectError);
    for (const { name, expression } of own) frame.variables.add(`${name}Before`, old(expression));
    const tests = [frame.text(ranBefore), ...preconditions.map(({ expression }) => old(expression)), failsIn(old)];
    excuse = variable("isExistingViolation", allOf(tests));
  }
  const guarded = (test: string): string =>
    guards.reduceRight(
      (rest, guard) => `!${guard} ? true : ${/^!variables\.\w+ \? /.test(rest) ? rest : grouped(rest)}`,
      test,
    );
  const validations = checks.map(({ expression, messageExpression, ...rest }) => {
    const test = now(expression);
    const message = (stringAt(rest, "message") || stringAt(rule, "validate", "message"))?.trim();
    return {
      expression: guarded(excuse ? `${excuse} || ${grouped(test)}` : test),
      ...rest,
      ...(message || messageExpression
        ? message && { message }
        : { message: `failed expression: ${String(expression).trim().replace(/\s+/g, " ")}` }),
      ...(messageExpression !== undefined && { messageExpression: now(messageExpression) }),
    };
  });
  const needsParams = params
    ? [
        {
          expression: `${runs.id === TRUE.id ? "" : `!${guards[0]} || `}${params} != null`,
          message: "The parameters are missing.",
        },
      ]
    : [];
  const annotations = objectsAt(rule, "validate", "cel", "auditAnnotations");
  if (annotations.length > 0 && guards.length > 0)
    decline("auditAnnotations cannot be converted together with preconditions");
  frame.auditAnnotations.push(...annotations.map((each) => ({ ...each, valueExpression: now(each.valueExpression) })));
  return [...needsParams, ...validations];
}
