import { parseApiVersion } from "../values/api-version.ts";
import type { FieldPath } from "../values/field-path.ts";
import {
  arrayAt,
  field,
  isArray,
  isObject,
  type Json,
  type JsonArray,
  type JsonObject,
  jsonEquals,
  numberAt,
  objectsAt,
  stringAt,
  stringsAt,
} from "../values/json.ts";
import { didYouMean } from "../values/suggest.ts";
import { exactSchemaOf } from "./builtin.ts";
import { findOwnKind } from "./own/catalog.ts";
import type { Schema } from "./schema.ts";

export interface SchemaProblem {
  /** The API server drops an `unknown-field` unless asked to be strict, and refuses the rest. */
  readonly code: "unknown-field" | "type" | "enum" | "required" | "constraint" | "version";
  readonly path: FieldPath;
  readonly problem: string;
  readonly hint?: string;
}

function typeOf(value: Json): string {
  if (typeof value === "bigint" || Number.isInteger(value)) return "integer";
  return isArray(value) ? "array" : value === null ? "null" : typeof value;
}

const TYPE_WORDS: Readonly<Record<string, string>> = {
  array: "a list",
  object: "a map",
  integer: "an integer",
  null: "null",
};

function inWords(type: string): string {
  return TYPE_WORDS[type] ?? `a ${type}`;
}

class Validation {
  readonly problems: SchemaProblem[] = [];
  private readonly path: (string | number)[] = [];

  check(value: Json, schema: Schema): void {
    if (schema.type === "any") return;
    const found = typeOf(value);
    if (found !== schema.type && !(found === "integer" && schema.type === "number")) {
      const needsQuotes = schema.type === "string" && typeof value !== "object";
      this.report(
        "type",
        `expected ${inWords(schema.type)}, found ${inWords(found)}`,
        needsQuotes ? "put the value in quotes" : undefined,
      );
    } else if (isObject(value)) this.checkObject(value, schema);
    else if (isArray(value)) this.checkList(value, schema);
    else this.checkScalar(value, schema.node);
  }

  private report(code: SchemaProblem["code"], problem: string, hint?: string): void {
    this.problems.push({ code, path: [...this.path], problem, ...(hint && { hint }) });
  }

  private checkObject(value: JsonObject, schema: Schema): void {
    for (const name of Object.keys(value)) {
      const member = value[name] ?? null;
      const known = schema.field(name);
      this.path.push(name);
      // The API server treats a null field as absent.
      if (known && member !== null) this.check(member, known);
      else if (!known && !schema.isOpen)
        this.report("unknown-field", `unknown field "${name}"`, didYouMean(name, schema.fieldNames));
      this.path.pop();
    }
    if (schema.node.required || schema.node.not || schema.node.oneOf) this.checkPresence(value, schema);
  }

  private checkPresence(value: JsonObject, schema: Schema): void {
    const isSet = (name: string): boolean => (field(value, name) ?? null) !== null;
    for (const name of stringsAt(schema.node, "required")) {
      if (!isSet(name) && schema.field(name)?.default === undefined)
        this.report("required", `missing required field "${name}"`);
    }
    const exclusive = stringsAt(schema.node, "not", "required");
    if (exclusive.length > 0 && exclusive.every(isSet))
      this.report("constraint", `${exclusive.join(" and ")} cannot both be set`);
    const alternatives = objectsAt(schema.node, "oneOf").map((alternative) => stringsAt(alternative, "required"));
    const namesFields = alternatives.length > 0 && alternatives.every((names) => names.length > 0);
    if (namesFields && alternatives.filter((names) => names.every(isSet)).length !== 1) {
      this.report("constraint", `exactly one of ${alternatives.join(", ")} must be set`);
    }
  }

  private checkList(value: JsonArray, schema: Schema): void {
    const least = numberAt(schema.node, "minItems") ?? 0;
    if (value.length < least) this.report("constraint", `must have at least ${least} item${least === 1 ? "" : "s"}`);
    const { items } = schema;
    if (!items) return;
    value.forEach((item, index) => {
      this.path.push(index);
      this.check(item, items);
      this.path.pop();
    });
  }

  private checkScalar(value: Json, node: JsonObject): void {
    const allowed = arrayAt(node, "enum");
    if (allowed.length > 0 && !allowed.some((option) => jsonEquals(option, value))) {
      const hint = didYouMean(String(value), allowed.map(String)) ?? `use one of ${allowed.join(", ")}`;
      this.report("enum", `unsupported value "${value}"`, hint);
    }
    const isText = typeof value === "string";
    const least = numberAt(node, isText ? "minLength" : "minimum");
    const most = numberAt(node, isText ? "maxLength" : "maximum");
    if (least === undefined && most === undefined) return;
    const [size, unit] = isText ? [[...value].length, " characters long"] : [Number(value), ""];
    if (least !== undefined && size < least) this.report("constraint", `must be at least ${least}${unit}`);
    if (most !== undefined && size > most) this.report("constraint", `must be at most ${most}${unit}`);
  }
}

/** What the API server would hold against `value`, short of formats, patterns and CEL rules. */
export function validateValue(value: Json, schema: Schema): SchemaProblem[] {
  const validation = new Validation();
  validation.check(value, schema);
  return validation.problems;
}

/** Checks a document of one of Keelson's kinds, or of a built-in one. Any other has no problems. */
export function validateDocument(document: JsonObject): SchemaProblem[] {
  const apiVersion = stringAt(document, "apiVersion") ?? "";
  const kind = stringAt(document, "kind") ?? "";
  const schema = exactSchemaOf(apiVersion, kind);
  if (schema) return validateValue(document, schema);
  const own = findOwnKind(parseApiVersion(apiVersion).group, kind);
  if (!own) return [];
  const hint = `use ${own.group}/${own.versions[0]}`;
  return [{ code: "version", path: ["apiVersion"], problem: `${kind} is not served as ${apiVersion}`, hint }];
}

function fillDefaults(value: Json, schema: Schema | undefined): Json {
  if (!schema || schema.type === "any") return value;
  if (isArray(value)) return value.map((item) => fillDefaults(item, schema.items));
  if (!isObject(value)) return value;
  const members = Object.entries(value).filter(
    ([name, member]) => member !== null || schema.field(name)?.default === undefined,
  );
  for (const name of schema.fieldNames) {
    const fallback = schema.field(name)?.default;
    if (fallback !== undefined && (field(value, name) ?? null) === null) members.push([name, fallback]);
  }
  return Object.fromEntries(members.map(([name, member]) => [name, fillDefaults(member, schema.field(name))]));
}

/** A document of one of Keelson's kinds as the API server would store it, with its schema's defaults filled in. */
export function withDefaults(document: JsonObject): JsonObject {
  const apiVersion = stringAt(document, "apiVersion") ?? "";
  const kind = stringAt(document, "kind") ?? "";
  if (!findOwnKind(parseApiVersion(apiVersion).group, kind)) return document;
  return fillDefaults(document, exactSchemaOf(apiVersion, kind)) as JsonObject;
}
