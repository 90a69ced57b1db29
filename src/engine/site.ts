import type { FieldPath } from "../values/field-path.ts";
import type { Json } from "../values/json.ts";

/** A mistake in a policy. Data, not text, so that the CLI, the webhook and a status can each present it. */
export interface Diagnostic {
  readonly severity: "error" | "warning";
  /** Stable, for `lint`. */
  readonly code:
    | "schema"
    | "expression"
    | "undefined-variable"
    | "unknown-field"
    | "unsupported"
    | "invalid"
    | "background";
  /** Within the policy document. */
  readonly path: FieldPath;
  readonly problem: string;
  readonly hint?: string;
  /** It makes one rule do nothing, and harms no other. A policy that is already stored runs all the same. */
  readonly sparesOtherRules?: boolean;
}

/** One step of an evaluation, for `explain`. */
export interface TraceEvent {
  readonly step: "match" | "exception" | "variable" | "precondition" | "check";
  readonly rule: string;
  /** Within the policy document. */
  readonly path: FieldPath;
  readonly text: string;
  readonly value?: Json;
  /** Within the resource. */
  readonly resourcePath?: FieldPath;
}

export type Tracer = (event: TraceEvent) => void;

/** What a compiler saw a rule do, so that nothing has to search a policy's text for it. */
export type Trait =
  | "readsRequester"
  | "readsOldObject"
  /** Recorded only for CEL expressions. */
  | "readsObject"
  /** By a selector or by `namespaceObject`. */
  | "readsNamespace"
  /** It reads the clock or random values, so two runs may differ with nothing else changed. */
  | "varies"
  /** A message of its holds values that it has read. */
  | "quotesValues"
  /** So may the path of a field that it names. */
  | "computesKeys"
  /** A precondition singles out DELETE as an operation to run on. */
  | "asksForDeletion";

/** The place in a policy that is being compiled, and where its mistakes go. */
export class Site {
  constructor(
    readonly diagnostics: Diagnostic[],
    /** Present only when compiling for `explain`. Closures test it at compile time, not per request. */
    readonly tracer?: Tracer,
    readonly rule: string = "",
    readonly path: FieldPath = [],
    /** Shared by every site of one rule. */
    readonly traits: Set<Trait> = new Set(),
  ) {}

  at(...steps: FieldPath): Site {
    return new Site(this.diagnostics, this.tracer, this.rule, this.path.concat(steps), this.traits);
  }

  inRule(rule: string): Site {
    return new Site(this.diagnostics, this.tracer, rule, this.path);
  }

  error(code: Diagnostic["code"], problem: string, hint?: string): void {
    this.diagnostics.push({ severity: "error", code, path: this.path, problem, hint });
  }

  /** An error about a rule that can have no effect. */
  idleRule(problem: string, hint?: string): void {
    this.diagnostics.push({
      severity: "error",
      code: "unsupported",
      path: this.path,
      problem,
      hint,
      sparesOtherRules: true,
    });
  }

  warn(code: Diagnostic["code"], problem: string, hint?: string): void {
    this.diagnostics.push({ severity: "warning", code, path: this.path, problem, hint });
  }

  trace(step: TraceEvent["step"], text: string, value?: Json, resourcePath?: FieldPath): void {
    this.tracer?.({ step, rule: this.rule, path: this.path, text, value, resourcePath });
  }
}
