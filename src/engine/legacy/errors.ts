import { LookupFailed, LookupPending } from "../../lang/host.ts";
import { JmespathError } from "../../lang/jmespath/errors.ts";
import { TemplateError } from "../../lang/template/text.ts";
import { messageOf } from "../../values/errors.ts";
import type { Verdict } from "../result.ts";

/** An evaluation error with what was being done in front of it. Any other error stays as it is. */
export function failedAt(activity: string, error: unknown): unknown {
  if (error instanceof TemplateError) return new TemplateError(`${activity}: ${error.message}`, { cause: error.cause });
  const isEvaluation = error instanceof JmespathError || error instanceof LookupFailed;
  return isEvaluation ? new TemplateError(`${activity}: ${error.message}`, { cause: error }) : error;
}

export function during<T>(activity: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw failedAt(activity, error);
  }
}

/** `during` for a step that is known when its rule is compiled, which spares a closure for each request. */
export function withActivity<Input, T>(activity: string, step: (input: Input) => T): (input: Input) => T {
  return (input) => {
    try {
      return step(input);
    } catch (error) {
      throw failedAt(activity, error);
    }
  };
}

/** Whether an error comes from the shape of the data, such as a missing key, and not from a lookup or a limit. */
export function isDataError(error: unknown): boolean {
  return (error instanceof TemplateError ? error.cause : error) instanceof JmespathError;
}

/** The boundary of a rule: whatever went wrong inside is its `error`. */
export function errorVerdict(error: unknown): Verdict {
  if (error instanceof LookupPending) throw error;
  return { status: "error", message: messageOf(error) };
}
