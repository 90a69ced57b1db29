import { type JsonObject, objectAt, objectsAt, stringAt } from "../../../values/json.ts";
import { withoutNullGuards } from "../cel/lower.ts";
import { shapeOf, WORD } from "../cel/shape.ts";
import { simplify } from "../cel/simplify.ts";
import {
  and,
  type Cel,
  choose,
  defined,
  equal,
  FALSE,
  literal,
  named,
  not,
  or,
  RAISE_IN_TEST,
  TRUE,
  textIn,
} from "../cel/tree.ts";
import { decline, within } from "../declined.ts";
import { firstReading } from "../expressions/amounts.ts";
import { Subject } from "../subject.ts";
import { celValidations } from "./cel-rule.ts";
import { type Check, inSequence, translateChecks } from "./checks.ts";
import { type Draft, Frame, Gate, liveOperations, type Source } from "./draft.ts";
import { inNamespaces } from "./match.ts";
import { podSecurityChecks } from "./pod-security.ts";

/** Offline, the old object of an update is the object itself, and excuses nothing. */
const IS_ADMISSION = not(equal(named("dyn(request).?uid.orValue('unknown')", shapeOf(WORD)), literal("")));

export function ignoresErrors(policy: JsonObject): boolean {
  return (
    (stringAt(policy, "spec", "webhookConfiguration", "failurePolicy") ?? stringAt(policy, "spec", "failurePolicy")) ===
    "Ignore"
  );
}

/** Where a failure denies. The rule's word beats the policy's, and the first override that applies decides. */
export function enforcedWhere(policy: JsonObject, block: JsonObject, subject: Subject): Cel {
  const enforces = (action: string | undefined): Cel => literal(action?.toLowerCase() === "enforce");
  const own = stringAt(block, "failureAction");
  const overrides = [
    ...objectsAt(block, "failureActionOverrides"),
    ...(own ? [] : objectsAt(policy, "spec", "validationFailureActionOverrides")),
  ];
  const readings = overrides.map((each) => ({
    applies: inNamespaces(each, subject),
    holds: enforces(stringAt(each, "action")),
  }));
  return simplify(firstReading(readings, enforces(own ?? stringAt(policy, "spec", "validationFailureAction"))));
}

export function actionsOf(policy: JsonObject, denies: boolean): string[] {
  return denies ? ["Deny"] : objectAt(policy, "spec")?.emitWarning === true ? ["Audit", "Warn"] : ["Audit"];
}

function checksOf(rule: JsonObject, { scope }: Gate): Check[] {
  const validate = objectAt(rule, "validate") ?? {};
  return within(["validate"], () => {
    if (validate.cel) return [{ refuses: TRUE, errs: FALSE, message: literal("") }];
    if (validate.podSecurity)
      return within(["podSecurity"], () => podSecurityChecks(objectAt(validate, "podSecurity") ?? {}, scope.subject));
    return translateChecks(validate, scope, stringAt(validate, "message") ?? "");
  });
}

/** The rule as it would have judged the old object's creation. */
function earlier({ rule, setting }: Source): { readonly gate: Gate; readonly ran: Cel } {
  const gate = new Gate(
    rule,
    new Subject(setting, ["CREATE"], { object: "oldObject", oldObject: "oldObject", prefix: "old" }),
    true,
  );
  return { gate, ran: and(gate.matches, not(gate.breaks), gate.preconditions) };
}

function validations(source: Source, gate: Gate, frame: Frame, denies: boolean): JsonObject[] {
  const { rule, policy, traits } = source;
  // What a `cel` rule finds without reading the object is no violation that the object could have had before.
  const forbidsRequest = objectAt(rule, "validate", "cel") !== undefined && !traits.has("readsObject");
  const excuses = denies && !forbidsRequest && objectAt(rule, "validate")?.allowExistingViolations !== false;
  const [isUpdate, letsErrorsIn] = [
    excuses ? and(gate.scope.subject.is("UPDATE"), IS_ADMISSION) : FALSE,
    ignoresErrors(policy),
  ];
  const before = isUpdate.id === FALSE.id ? undefined : earlier(source);
  const holds = (test: Cel, errs: Cel): string =>
    frame.text(letsErrorsIn ? choose(errs, RAISE_IN_TEST, test) : withoutNullGuards(simplify(test, frame.facts)));
  const breaks = simplify(and(frame.matches, gate.breaks), frame.facts);
  const opening =
    breaks.id === FALSE.id
      ? []
      : [
          {
            expression: holds(not(breaks), breaks),
            message: "A field that the preconditions read is missing, or is of another type.",
          },
        ];
  frame.facts = frame.facts.given(not(breaks));
  const runs = simplify(and(frame.matches, gate.preconditions), frame.facts);
  if (objectAt(rule, "validate", "cel"))
    return [
      ...opening,
      ...celValidations(source, frame, runs, before && and(isUpdate, before.ran), letsErrorsIn && denies),
    ];

  const checks = checksOf(rule, gate);
  const now = inSequence(checks);
  if (now.mayBeInconclusive && (before || letsErrorsIn))
    within(["validate"], () =>
      decline(
        "where an anchor's key is nowhere in the resource, this pattern gives an error in place of a failure, and here the two act differently",
        letsErrorsIn ? "set failurePolicy: Fail" : "set allowExistingViolations: false",
      ),
    );
  let excused = FALSE;
  if (before) {
    const olds = checksOf(rule, before.gate);
    const old = inSequence(olds);
    // Pod Security excuses an update only if it breaks the very same controls.
    const isSame = objectAt(rule, "validate", "podSecurity")
      ? and(
          ...checks.map((check, at) =>
            choose(check.refuses, olds[at]?.refuses ?? FALSE, not(olds[at]?.refuses ?? FALSE)),
          ),
        )
      : and(not(old.errs), old.refuses);
    excused = simplify(and(isUpdate, not(now.errs), before.ran, isSame));
  }
  const excuse = excused.size > 3 ? defined("isExistingViolation", excused) : excused;
  const written = checks.flatMap(({ refuses, errs, message }) => {
    const test = simplify(or(not(runs), not(refuses), excuse), frame.facts);
    if (test.id === TRUE.id) return [];
    const expression = holds(test, and(runs, errs));
    const facts = frame.facts.given(runs).given(refuses);
    const wording = simplify(message, facts);
    const fixed = textIn(wording);
    return [
      {
        expression,
        ...(fixed === undefined
          ? { messageExpression: frame.variables.text(wording, facts) }
          : { message: fixed || `The rule ${rule.name} failed.` }),
      },
    ];
  });
  return opening.length + written.length > 0 ? [...opening, ...written] : [{ expression: "true" }];
}

export function convertValidation(source: Source): Draft[] {
  const { policy, rule, setting } = source;
  const validate = objectAt(rule, "validate") ?? {};
  if (validate.manifests) within(["validate", "manifests"], () => decline("no CEL policy verifies signed manifests"));
  const operations = liveOperations(source, (operation) => {
    const gate = new Gate(rule, new Subject(setting, [operation]));
    return gate.mayAct(inSequence(checksOf(rule, gate)).refuses);
  });
  const subject = new Subject(setting, operations);
  const enforced = enforcedWhere(policy, validate, subject);
  return [true, false].flatMap((denies): Draft[] => {
    const applies = denies ? enforced : not(enforced);
    if (applies.id === FALSE.id) return [];
    const gate = new Gate(rule, subject);
    const frame = new Frame(source, { ...gate, matches: and(applies, gate.matches) });
    const list = validations(source, gate, frame, denies);
    const spec = { validationActions: actionsOf(policy, denies), ...frame.spec(operations), validations: list };
    return [{ family: "Validating", suffix: denies || applies.id === TRUE.id ? undefined : "audit", spec }];
  });
}
