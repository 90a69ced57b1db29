import type { RuleFacts } from "../../../engine/facts.ts";
import type { Operation } from "../../../engine/request.ts";
import { type JsonObject, objectAt, objectsAt } from "../../../values/json.ts";
import { lower } from "../cel/lower.ts";
import { print } from "../cel/print.ts";
import { Facts, simplify } from "../cel/simplify.ts";
import { and, type Cel, FALSE, operandsOf, or, TRUE } from "../cel/tree.ts";
import { standsAlone, Variables } from "../cel/variables.ts";
import { translatePreconditions } from "../expressions/conditions.ts";
import { withContext } from "../expressions/context.ts";
import { Scope } from "../expressions/scope.ts";
import { Trouble } from "../expressions/trouble.ts";
import { noteLimits } from "../limits.ts";
import type { Setting, Subject } from "../subject.ts";
import { translateMessage } from "./checks.ts";
import { matchTest, nativeNamespaceSelector, resourceRules } from "./match.ts";

/** One legacy rule, on its way to being a policy. */
export interface Source {
  readonly policy: JsonObject;
  readonly rule: JsonObject;
  readonly traits: RuleFacts["traits"];
  readonly setting: Setting;
  /** Those that a cluster would put to the rule. */
  readonly operations: readonly Operation[];
}

/** A CEL policy without its metadata. */
export interface Draft {
  readonly family: "Validating" | "Mutating" | "Generating" | "Deleting" | "ImageValidating";
  /** Tells apart several policies for one rule. */
  readonly suffix?: string;
  readonly spec: JsonObject;
}

/** Whether a rule runs: its match, its exclusions and its preconditions. */
export class Gate {
  readonly scope: Scope;
  readonly matches: Cel;
  /** The rule gives an error before it gets to its work. */
  readonly breaks: Cel;
  readonly preconditions: Cel;

  constructor(rule: JsonObject, subject: Subject, byNobody = false) {
    const trouble = new Trouble();
    this.scope = withContext(rule, new Scope(subject));
    this.matches = matchTest(rule, subject, byNobody);
    this.preconditions = translatePreconditions(rule, this.scope, trouble);
    this.breaks = trouble.any;
  }

  /** Whether the rule can do anything, if its work does something where `acts` holds. */
  mayAct(acts: Cel): boolean {
    return simplify(and(this.matches, or(this.breaks, and(this.preconditions, acts)))).id !== FALSE.id;
  }
}

/** Collects the parts that every CEL policy has. */
export class Frame {
  readonly variables: Variables = new Variables();
  /** What the match conditions have established. */
  facts: Facts = new Facts();
  /** The part of the match that only the policy's body can test. */
  readonly matches: Cel;
  readonly auditAnnotations: JsonObject[] = [];
  private readonly scope: Scope;
  private readonly conditions: JsonObject[];

  /**
   * The API server evaluates match conditions, and an error there refuses the request whatever the policy's action. So
   * only tests that need nothing of Kyverno's go there, and none of them can fail.
   */
  constructor(
    private readonly source: Source,
    gate: Pick<Gate, "matches" | "breaks" | "preconditions" | "scope">,
    asMatched: (test: Cel) => Cel = (test) => test,
  ) {
    this.scope = gate.scope;
    this.conditions = [...objectsAt(source.policy, "spec", "webhookConfiguration", "matchConditions")];
    const written = (test: Cel): Cel => asMatched(gate.scope.subject.inlined(test));
    const lift = (name: string, test: Cel): Cel => {
      const parts = operandsOf("and", simplify(test, this.facts));
      // A test may count on those before it.
      const count = parts.findIndex((part, at) => !standsAlone(written(and(...parts.slice(0, at), part))));
      const lifted = and(...(count < 0 ? parts : parts.slice(0, count)));
      noteLimits(lifted, this.facts, source.setting.notes);
      if (lifted.id !== TRUE.id) this.addCondition(name, print(lower(written(lifted))));
      this.facts = this.facts.given(lifted);
      return count < 0 ? TRUE : and(...parts.slice(count));
    };
    this.matches = lift("match", gate.matches);
    lift("preconditions", or(gate.breaks, gate.preconditions));
  }

  addCondition(wanted: string, expression: string): void {
    let name = wanted;
    while (this.conditions.some((each) => each.name === name)) name += "-too";
    this.conditions.push({ name, expression });
  }

  text(of: Cel): string {
    noteLimits(of, this.facts, this.source.setting.notes);
    return this.variables.text(of, this.facts);
  }

  /** To be read once every expression has its text. */
  spec(operations: readonly Operation[]): JsonObject {
    const { types } = this.source.setting;
    const properties = Object.entries(objectAt(this.source.rule, "reportProperties") ?? {}).map(([key, text]) => ({
      key,
      valueExpression: this.variables.text(translateMessage(String(text), this.scope), this.facts),
    }));
    const auditAnnotations = [...this.auditAnnotations, ...properties];
    const [namespaceSelector, variables] = [nativeNamespaceSelector(this.source.rule, types), this.variables.all];
    return {
      matchConstraints: {
        ...(namespaceSelector && { namespaceSelector }),
        resourceRules: resourceRules(types, operations),
      },
      ...(this.conditions.length > 0 && { matchConditions: this.conditions }),
      ...(variables.length > 0 && { variables }),
      ...(auditAnnotations.length > 0 && { auditAnnotations }),
    };
  }
}

/** A rule that can never act still needs an operation to be a valid policy. */
export function liveOperations(
  { operations }: Source,
  mayAct: (operation: Operation) => boolean,
): readonly Operation[] {
  const live = operations.filter(mayAct);
  return live.length > 0 ? live : operations.slice(0, 1);
}
