import { LIST, MAP, TEXT } from "./cel/shape.ts";
import { type Facts, simplify } from "./cel/simplify.ts";
import { arg, type Cel, somePart, textIn } from "./cel/tree.ts";
import { decline } from "./declined.ts";
import { isContainerText } from "./expressions/text.ts";

/** What no CEL policy can do as a legacy one does. The operator is told of each that a policy can meet. */
export const LIMITS = {
  nestedVariable:
    "A nested variable is now read as data: quotes or backslashes in its value no longer change the query around it.",
  patchVariable:
    "A variable in a JSON patch is now put in as data: quotes or line breaks in its value no longer change the patch.",
  configMapText: "Text from a ConfigMap is now used as it is: {{ }} variables within it are no longer filled in.",
  oldObjectError:
    "An update is no longer excused where an expression gives an error on the old object, since CEL cannot catch one.",
  defaultRegistry:
    "An image without a registry is taken to be on docker.io, whatever the installation's defaultRegistry.",
  pinning:
    "A digest is now added to the image as it is written, whether or not it verifies, and no annotation records the check.",
  letterCase: "to_upper and to_lower now change only ASCII letters, since CEL has no function for others.",
  containerText:
    "Where a field of unknown type holds a list or a map and is compared as text, CEL writes it differently. With the kind's CRD, --crd may rule that out.",
  sharedTurn:
    "Each element is now patched only by its own turn of the loop. Before, elements whose names are equal, or read as one amount or range (1k and 1000, or 1-5 and 3), got each other's patches too.",
} as const;

/** Whether its text could end or escape the quotes that it is written into. */
export function mayHoldQuotes(value: Cel): boolean {
  return (
    (value.shape.kinds & (TEXT | LIST | MAP)) !== 0 || somePart(value, (part) => /["'`\\\n]/.test(textIn(part) ?? ""))
  );
}

function changesAnyLetters(part: Cel): boolean {
  const { kinds, fields } = arg(part, 0).shape;
  return part.op === "method" && /^(upper|lower)Ascii$/.test(part.name) && (!!(kinds & TEXT) || fields.length === 0);
}

/** For an expression that decides something. Only what is left once it is simplified counts. */
export function noteLimits(of: Cel, facts: Facts, notes: Set<string>): void {
  if (!somePart(of, (part) => changesAnyLetters(part) || isContainerText(part))) return;
  somePart(simplify(of, facts), (part) => {
    if (changesAnyLetters(part)) notes.add(LIMITS.letterCase);
    if (!isContainerText(part)) return false;
    // Without a schema its depth is unknown, and CEL has no recursion.
    const { fields } = arg(arg(part, 1), 0).shape;
    if (fields.some(({ schema }) => !schema?.type || schema.type === "any")) notes.add(LIMITS.containerText);
    else decline("a list or a map that is compared as text cannot be converted", "compare its items");
    return false;
  });
}
