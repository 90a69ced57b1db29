import type { FieldPath } from "../../values/field-path.ts";
import { isArray, isObject, type Json, type MutableJsonObject, setField } from "../../values/json.ts";
import { JmespathSyntaxError } from "../jmespath/errors.ts";
import { spendOn } from "../size.ts";
import { mayHoldReferences, resolveReferences } from "./references.ts";
import { compileText, type Fill, mayHoldVariables, TemplateError, type TemplateOptions } from "./text.ts";

export interface Template {
  /** The value, where it holds no variable. */
  readonly constant?: Json;
  /** Throws TemplateError. */
  readonly fill: Fill;
}

export interface DocumentOptions {
  readonly optionsAt: (path: FieldPath) => TemplateOptions;
  readonly onProblem: (path: FieldPath, problem: string, hint?: string) => void;
}

/** Whether nothing in a value could be a variable or a reference. */
function isPlain(value: Json): boolean {
  if (typeof value === "string") return !mayHoldVariables(value) && !mayHoldReferences(value);
  if (isArray(value)) return value.every(isPlain);
  return !isObject(value) || (Object.keys(value).every(isPlain) && Object.values(value).every(isPlain));
}

/** A JSON value whose strings and keys may hold `{{ }}` variables and `$( )` references. */
export function compileDocument(document: Json, options: DocumentOptions): Template {
  const constant = (value: Json): Template => ({ constant: value, fill: () => value });
  if (isPlain(document)) return constant(document);
  const isConstant = (template: Template): boolean => template.constant !== undefined;

  const text = (source: string, path: FieldPath): Template => {
    try {
      const resolved = resolveReferences(source, document, path, (problem) => options.onProblem(path, problem));
      const compiled =
        typeof resolved === "string" && mayHoldVariables(resolved)
          ? compileText(resolved, options.optionsAt(path))
          : resolved;
      return typeof compiled === "function" ? { fill: compiled } : constant(compiled);
    } catch (error) {
      if (!(error instanceof JmespathSyntaxError)) throw error;
      options.onProblem(path, `${error.message}, in ${source.trim()}`, error.hint);
      return constant(source);
    }
  };

  const compile = (value: Json, path: FieldPath): Template => {
    if (typeof value === "string") return text(value, path);
    if (isArray(value)) {
      const items = value.map((item, index) => compile(item, [...path, index]));
      if (items.every(isConstant)) return constant(items.map((item) => item.constant ?? null));
      return { fill: (variables) => items.map((item) => item.fill(variables)) };
    }
    if (!isObject(value)) return constant(value);
    const members = Object.entries(value).map(
      ([key, member]) => [text(key, path), compile(member, [...path, key])] as const,
    );
    if (members.flat().every(isConstant)) {
      return constant(
        Object.fromEntries(members.map(([key, member]) => [String(key.constant), member.constant ?? null])),
      );
    }
    return {
      fill(variables) {
        const filled: MutableJsonObject = {};
        for (const [key, member] of members) {
          const name = key.fill(variables);
          if (typeof name !== "string")
            throw new TemplateError(`a key at path /${path.join("/")} did not resolve to a string`);
          setField(filled, name, member.fill(variables));
        }
        return filled;
      },
    };
  };

  const template = compile(document, []);
  if (isConstant(template)) return template;
  return {
    fill(variables) {
      const value = template.fill(variables);
      spendOn(value, variables.host);
      return value;
    },
  };
}
