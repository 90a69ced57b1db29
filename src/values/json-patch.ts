import {
  field,
  isArray,
  isObject,
  type Json,
  type JsonArray,
  type JsonObject,
  jsonEquals,
  stringAt,
  withField,
  withoutField,
} from "./json.ts";
import { canonicalJson } from "./json-text.ts";

export type PatchOperation =
  | { readonly op: "add" | "replace"; readonly path: string; readonly value: Json }
  | { readonly op: "remove"; readonly path: string };

export class PatchError extends Error {
  constructor(
    message: string,
    readonly reason: "testFailed" | "missing" | "invalid" = "invalid",
  ) {
    super(message);
  }
}

export function escapePointerStep(step: string): string {
  return step.includes("~") || step.includes("/") ? step.replaceAll("~", "~0").replaceAll("/", "~1") : step;
}

export function parsePointer(pointer: string): string[] {
  if (pointer === "") return [];
  if (!pointer.startsWith("/")) throw new PatchError(`path "${pointer}" must start with "/"`);
  const steps = pointer.slice(1).split("/");
  return pointer.includes("~") ? steps.map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~")) : steps;
}

/**
 * Applies RFC 6902 operations without altering the input. Negative indices count from the end.
 * `lenient` is Kyverno's reading: `add` creates missing parents, and `remove` of a missing path does nothing.
 * Throws PatchError.
 */
export function applyJsonPatch(document: Json, operations: JsonArray, lenient = false): Json {
  return operations.reduce<Json>((current, operation) => applyOperation(current, operation, lenient), document);
}

function applyOperation(document: Json, operation: Json, lenient: boolean): Json {
  const op = stringAt(operation, "op");
  const pointer = stringAt(operation, "path");
  if (pointer === undefined) throw new PatchError("an operation needs a path");
  const steps = parsePointer(pointer);
  const value = field(operation, "value");
  const missing = (at: string): PatchError =>
    new PatchError(`${op} operation does not apply: doc is missing path: "${at}"`, "missing");
  const done = (edited: Json | undefined): Json => {
    if (edited === undefined) throw missing(pointer);
    return edited;
  };
  switch (op) {
    case "add":
    case "replace":
      if (value === undefined) throw new PatchError(`${op} operation at "${pointer}" needs a value`);
      return done(edit(document, steps, { op, value, createsParents: lenient && op === "add" }));
    case "remove":
      // Leniency is for what is absent. `-` names no element of any list.
      if (steps.at(-1) === "-" && isArray(readPointer(document, steps.slice(0, -1)))) throw missing(pointer);
      return done(edit(document, steps, { op }) ?? (lenient ? document : undefined));
    case "test":
      if (jsonEquals(readPointer(document, steps) ?? null, value ?? null)) return document;
      throw new PatchError(`testing value ${pointer} failed: test failed`, "testFailed");
    case "copy":
    case "move": {
      const from = stringAt(operation, "from");
      if (from === undefined) throw new PatchError(`${op} operation at "${pointer}" needs "from"`);
      const taken = readPointer(document, parsePointer(from));
      if (taken === undefined) throw missing(from);
      const rest = op === "move" ? done(edit(document, parsePointer(from), { op: "remove" })) : document;
      return done(edit(rest, steps, { op: "add", value: taken }));
    }
  }
  throw new PatchError(`unexpected kind of operation: ${op}`);
}

function indexIn(step: string, length: number): number | undefined {
  if (!/^-?\d+$/.test(step)) return undefined;
  const index = Number(step) < 0 ? Number(step) + length : Number(step);
  return index >= 0 && index < length ? index : undefined;
}

export function readPointer(document: Json | undefined, steps: readonly string[]): Json | undefined {
  return steps.reduce(
    (node, step) => (isArray(node) ? node[indexIn(step, node.length) ?? -1] : field(node, step)),
    document,
  );
}

interface Edit {
  readonly op: "add" | "replace" | "remove";
  readonly value?: Json;
  readonly createsParents?: boolean;
}

/** Undefined where the path does not exist. */
function edit(node: Json, [step, ...rest]: readonly string[], change: Edit): Json | undefined {
  const { op, value = null, createsParents } = change;
  if (step === undefined) return op === "remove" ? undefined : value;
  const editChild = (child: Json | undefined): Json | undefined => {
    if (child !== undefined && child !== null) return edit(child, rest, change);
    return createsParents ? edit(/^(?:-|-?\d+)$/.test(rest[0] ?? "") ? [] : {}, rest, change) : undefined;
  };
  if (isArray(node)) {
    if (rest.length === 0 && op === "add") {
      const position = step === "-" ? node.length : indexIn(step, node.length + 1);
      return position === undefined ? undefined : node.toSpliced(position, 0, value);
    }
    const appends =
      createsParents && (step === "-" || step === String(node.length) || (step === "-1" && node.length === 0));
    const index = appends ? node.length : indexIn(step, node.length);
    if (index === undefined) return undefined;
    if (rest.length === 0) return op === "remove" ? node.toSpliced(index, 1) : node.with(index, value);
    const child = editChild(node[index]);
    return child === undefined ? undefined : node.toSpliced(index, 1, child);
  }
  if (!isObject(node)) return undefined;
  if (rest.length > 0) {
    const child = editChild(field(node, step));
    return child === undefined ? undefined : withField(node, step, child);
  }
  if (op !== "add" && field(node, step) === undefined) return undefined;
  return op === "remove" ? withoutField(node, step) : withField(node, step, value);
}

/** The operations that turn `before` into `after`. They name only what differs. */
export function diffJson(before: Json, after: Json): PatchOperation[] {
  const operations: PatchOperation[] = [];
  collectDifferences(before, after, "", operations);
  return operations;
}

function collectDifferences(before: Json, after: Json, path: string, operations: PatchOperation[]): void {
  if (before === after) return;
  if (isArray(before) && isArray(after)) {
    collectListDifferences(before, after, path, operations);
  } else if (isObject(before) && isObject(after)) {
    collectMapDifferences(before, after, path, operations);
  } else if (!jsonEquals(before, after)) {
    operations.push({ op: "replace", path, value: after });
  }
}

function collectMapDifferences(
  before: JsonObject,
  after: JsonObject,
  path: string,
  operations: PatchOperation[],
): void {
  const oldKeys = Object.keys(before);
  const oldValues = Object.values(before);
  const keys = Object.keys(after);
  const values = Object.values(after);
  // A mutation keeps the order of the keys, so most need not be looked up.
  for (let at = 0; at < oldKeys.length; at++) {
    const key = oldKeys[at] ?? "";
    if (keys[at] !== key && field(after, key) === undefined)
      operations.push({ op: "remove", path: `${path}/${escapePointerStep(key)}` });
  }
  for (let at = 0; at < keys.length; at++) {
    const key = keys[at] ?? "";
    const value = values[at] ?? null;
    const old = oldKeys[at] === key ? oldValues[at] : field(before, key);
    if (old === value) continue;
    const below = `${path}/${escapePointerStep(key)}`;
    if (old === undefined) operations.push({ op: "add", path: below, value });
    else collectDifferences(old, value, below, operations);
  }
}

function identityOf(item: Json): string {
  const name = stringAt(item, "name");
  return name === undefined ? canonicalJson(item) : `=${name}`;
}

/** Lines items up by name or value, so that an insertion does not rewrite the items after it. */
function collectListDifferences(before: JsonArray, after: JsonArray, path: string, operations: PatchOperation[]): void {
  const olds: string[] = [];
  const news: string[] = [];
  let next = 0;
  let index = -1;
  const surplus = (): number => before.length - next - (after.length - index);
  const isAnother = (): boolean => {
    if (before[next] === after[index]) return false;
    olds[next] ??= identityOf(before[next] ?? null);
    news[index] ??= identityOf(after[index] ?? null);
    return olds[next] !== news[index];
  };
  for (const value of after) {
    index++;
    while (surplus() > 0 && isAnother()) {
      operations.push({ op: "remove", path: `${path}/${index}` });
      next++;
    }
    const old = before[next];
    if (old === undefined || (surplus() < 0 && isAnother())) {
      operations.push({ op: "add", path: `${path}/${index}`, value });
    } else {
      collectDifferences(old, value, `${path}/${index}`, operations);
      next++;
    }
  }
  for (; next < before.length; next++) operations.push({ op: "remove", path: `${path}/${after.length}` });
}
