import type { FieldPath } from "../../values/field-path.ts";
import { field, isArray, isObject, type Json } from "../../values/json.ts";

const REFERENCE = /(?<!\\)\$\((>=|<=|[<>!])?(\.{0,2}\/[^ )]*)\)/g;

export function mayHoldReferences(text: string): boolean {
  return text.includes("$(");
}

/**
 * Replaces each `$(./../field)` with what the same document holds at that path, after any operator written before it.
 * Text such as `$(HOME)` is no path, and stays.
 */
export function resolveReferences(
  text: string,
  document: Json,
  path: FieldPath,
  onProblem: (problem: string) => void,
): Json {
  if (!mayHoldReferences(text)) return text;
  let whole: Json | undefined;
  const replaced = text.replace(REFERENCE, (reference, operator: string | undefined, target: string) => {
    const value = follow(document, path, target);
    if (value === undefined || typeof value === "object") {
      // A shell command such as `$(/bin/date)` looks the same.
      if (target.startsWith(".")) onProblem(`reference ${reference} does not lead to a value`);
      return reference;
    }
    if (reference === text && !operator) whole = value;
    return `${operator ?? ""}${value}`;
  });
  return whole ?? replaced;
}

function follow(document: Json, from: FieldPath, target: string): Json | undefined {
  const steps = target.startsWith("/") ? [] : from.map(String);
  for (const step of target.split("/")) {
    if (step === "..") steps.pop();
    else if (step !== "." && step !== "") steps.push(step);
  }
  return steps.reduce<Json | undefined>((node, step) => {
    if (!isObject(node)) return isArray(node) ? node[Number(step)] : undefined;
    return field(node, Object.keys(node).find((key) => key === step || key.endsWith(`(${step})`)) ?? step);
  }, document);
}
