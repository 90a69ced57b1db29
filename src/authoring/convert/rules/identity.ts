import { type JsonObject, stringAt } from "../../../values/json.ts";
import { hasWildcard } from "../../../values/wildcard.ts";
import { decline } from "../declined.ts";
import { globAsRegex } from "../expressions/text.ts";

/**
 * A keyless identity without wildcards. Kyverno's CEL policies compare `subject` and `issuer` as plain text, and ignore
 * either where its regular expression is given too.
 */
export function plainIdentity(identity: JsonObject): JsonObject {
  const entries = ["issuer", "subject"].flatMap((part) => {
    const [pattern, expression] = [stringAt(identity, part), stringAt(identity, `${part}RegExp`)];
    if (pattern && expression)
      decline(`a CEL policy cannot ask for both ${part} and ${part}RegExp`, `say both in ${part}RegExp`);
    if (!pattern) return expression ? [[`${part}RegExp`, expression]] : [];
    return [hasWildcard(pattern) ? [`${part}RegExp`, globAsRegex(pattern)] : [part, pattern]];
  });
  return Object.fromEntries(entries);
}
