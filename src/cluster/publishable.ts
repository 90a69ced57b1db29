import { CONFIDENTIAL_KINDS } from "../engine/facts.ts";
import type { Request } from "../engine/request.ts";
import type { RuleResult } from "../engine/result.ts";

const WITHHELD = "the rule could not be evaluated; its error may quote the Secret, so only keelson explain shows it";

/** Results as Events and reports may show them. An error can quote any value, without the policy's author meaning it to. */
export function publishable(request: Request, results: readonly RuleResult[]): readonly RuleResult[] {
  if (!CONFIDENTIAL_KINDS.includes(request.kind.kind)) return results;
  return results.map((result) => (result.status === "error" ? { ...result, message: WITHHELD } : result));
}
