/** A JSON value. Integers that a double cannot hold exactly are bigints; every other number is a `number`. */
export type Json = null | boolean | number | bigint | string | JsonArray | JsonObject;
export type JsonArray = readonly Json[];
export interface JsonObject {
  readonly [key: string]: Json;
}
export type MutableJsonObject = Record<string, Json>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function isArray(value: unknown): value is JsonArray {
  return Array.isArray(value);
}

export function isNumber(value: unknown): value is number | bigint {
  return typeof value === "number" || typeof value === "bigint";
}

/** Reads an own key, so that `constructor` and `__proto__` are ordinary keys. */
export function field(value: Json | undefined, key: string): Json | undefined {
  return isObject(value) && Object.hasOwn(value, key) ? value[key] : undefined;
}

export function setField(object: MutableJsonObject, key: string, value: Json): void {
  if (key !== "__proto__") object[key] = value;
  else Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
}

export function withField(object: JsonObject, key: string, value: Json): JsonObject {
  const copy = { ...object };
  setField(copy, key, value);
  return copy;
}

export function withoutField(object: JsonObject, key: string): JsonObject {
  const copy = { ...object };
  delete copy[key];
  return copy;
}

function follow(value: Json | undefined, keys: readonly string[]): Json | undefined {
  let current = value;
  for (let at = 0; at < keys.length && current !== undefined; at++) current = field(current, keys[at] ?? "");
  return current;
}

function listAt(value: Json | undefined, keys: readonly string[]): JsonArray {
  const found = follow(value, keys);
  return isArray(found) ? found : [];
}

export function valueAt(value: Json | undefined, ...keys: readonly string[]): Json | undefined {
  return follow(value, keys);
}

export function stringAt(value: Json | undefined, ...keys: readonly string[]): string | undefined {
  const found = follow(value, keys);
  return typeof found === "string" ? found : undefined;
}

export function booleanAt(value: Json | undefined, ...keys: readonly string[]): boolean | undefined {
  const found = follow(value, keys);
  return typeof found === "boolean" ? found : undefined;
}

export function numberAt(value: Json | undefined, ...keys: readonly string[]): number | undefined {
  const found = follow(value, keys);
  return isNumber(found) ? Number(found) : undefined;
}

export function objectAt(value: Json | undefined, ...keys: readonly string[]): JsonObject | undefined {
  const found = follow(value, keys);
  return isObject(found) ? found : undefined;
}

/** The list at a path, or an empty one. */
export function arrayAt(value: Json | undefined, ...keys: readonly string[]): JsonArray {
  return listAt(value, keys);
}

export function objectsAt(value: Json | undefined, ...keys: readonly string[]): JsonObject[] {
  return listAt(value, keys).filter(isObject);
}

export function stringsAt(value: Json | undefined, ...keys: readonly string[]): string[] {
  return listAt(value, keys).filter((item) => typeof item === "string");
}

export function jsonEquals(left: Json | undefined, right: Json | undefined): boolean {
  if (left === right) return true;
  if (isArray(left)) {
    if (!isArray(right) || left.length !== right.length) return false;
    for (let at = 0; at < left.length; at++) if (!jsonEquals(left[at], right[at])) return false;
    return true;
  }
  if (isObject(left)) {
    if (!isObject(right)) return false;
    const keys = Object.keys(left);
    if (keys.length !== Object.keys(right).length) return false;
    for (const key of keys) if (!jsonEquals(left[key], field(right, key))) return false;
    return true;
  }
  return isNumber(left) && isNumber(right) && left <= right && left >= right;
}

/** A bigint as a plain number, where that is exact. */
export function narrowInteger(value: bigint): number | bigint {
  return value >= Number.MIN_SAFE_INTEGER && value <= Number.MAX_SAFE_INTEGER ? Number(value) : value;
}
