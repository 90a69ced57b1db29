import { isArray, isObject, type Json, objectsAt } from "../../../values/json.ts";
import { parsePointer } from "../../../values/json-patch.ts";
import { parseYaml, YamlError } from "../../../values/yaml.ts";
import { asList, isEmpty, only } from "../cel/loops.ts";
import { BOOL, INT, itemShape, LIST, MAP, NIL, STRING } from "../cel/shape.ts";
import { simplify } from "../cel/simplify.ts";
import {
  and,
  arithmetic,
  type Cel,
  choose,
  compare,
  EMPTY,
  FALSE,
  has,
  is,
  list,
  literal,
  MISSING,
  map,
  member,
  node,
  not,
  sizeOf,
  TRUE,
  textIn,
} from "../cel/tree.ts";
import { decline } from "../declined.ts";
import { asWritten, joinPieces, type Scope } from "../expressions/scope.ts";
import type { Trouble } from "../expressions/trouble.ts";
import { LIMITS } from "../limits.ts";
import type { Repetition } from "./merge.ts";
import { below, operation, provided, sequence } from "./operations.ts";

const SLOT = /__slot(\d+)__/;

interface Edit {
  readonly op: string;
  readonly steps: readonly Cel[];
  readonly value: Cel;
}

function readEdits(text: string, scope: Scope, trouble: Trouble): Edit[] {
  // A constant is part of the patch's text, as it is to the original.
  const pieces = scope.pieces(text, trouble).map(asWritten);
  const source = pieces.map((piece, at) => (typeof piece === "string" ? piece : `__slot${at}__`)).join("");
  const filled = (part: string): Cel => {
    const [, at] = new RegExp(`^${SLOT.source}$`).exec(part) ?? [];
    const whole = at === undefined || new RegExp(`["']${part}["']`).test(source) ? undefined : pieces[Number(at)];
    if (typeof whole !== "object")
      return joinPieces(
        part.split(SLOT).map((piece, index) => (index % 2 === 0 ? piece : (pieces[Number(piece)] ?? ""))),
      );
    return whole.shape.kinds & STRING
      ? decline("a variable outside quotes is read as YAML, which may change its type", "put the variable in quotes")
      : whole;
  };
  const built = (value: Json): Cel => {
    if (isArray(value)) return list(value.map(built));
    if (isObject(value))
      return map(Object.entries(value).map(([key, part]) => ({ key: filled(key), value: built(part), when: TRUE })));
    return typeof value === "string" ? filled(value) : literal(value);
  };
  if (pieces.some((piece) => typeof piece === "object" && piece.shape.kinds & ~(INT | BOOL)))
    scope.subject.notes.add(LIMITS.patchVariable);
  let operations: Json;
  try {
    operations = parseYaml(source);
  } catch (error) {
    if (!(error instanceof YamlError)) throw error;
    operations = null;
  }
  if (!isArray(operations) || !operations.every(isObject))
    decline("a JSON patch whose structure comes from a variable cannot be converted");
  return objectsAt(operations).map(({ op, path, value }) => {
    if (
      (op !== "add" && op !== "replace" && op !== "remove") ||
      typeof path !== "string" ||
      !path.startsWith("/") ||
      (op !== "remove" && value === undefined)
    )
      decline(`this ${String(op)} operation cannot be converted`, "write it with add, replace and remove");
    const steps = parsePointer(path).map((step) => {
      const key = /^-?\d+$/.test(step) ? literal(Number(step)) : filled(step);
      const isSafe = (part: Cel): boolean =>
        part.op === "literal" || part.name === "string" || part.shape.kinds === INT;
      return (key.name === "+" ? key.args : [key]).every(isSafe)
        ? key
        : decline("a path that holds a variable's text cannot be converted");
    });
    return { op, steps, value: built(value ?? null) };
  });
}

function isIndex(step: Cel): boolean {
  return step.shape.kinds === INT || textIn(step) === "-";
}

/** Kyverno's `add` creates missing parents and its `remove` forgives a missing path. CEL's do neither. */
export class JsonPatchTranslator {
  /** Operations that must run once, before the loop. */
  readonly preparations: Cel[] = [];
  readonly written: (readonly Cel[])[] = [];
  private readonly ensured = new Set<number>();

  constructor(
    private readonly root: Cel,
    /** The loops around the patch, the innermost last. */
    private readonly loops: readonly (Repetition & { readonly descends: boolean })[],
  ) {}

  translate(text: string, scope: Scope, trouble: Trouble): Cel {
    return sequence(...readEdits(text, scope, trouble).map((edit) => this.edit(edit, trouble)));
  }

  private isRepeated({ free }: Cel): boolean {
    return this.loops.some(({ binds }) => binds.some(({ id }) => free.includes(id)));
  }

  private child(owner: Cel, step: Cel): Cel {
    const own = this.loops.find(
      ({ binds, over }) => binds[0].id === step.id && simplify(over).id === simplify(asList(owner)).id,
    );
    if (own) return own.binds[1];
    if (step.value === "-") return MISSING;
    if (step.value !== -1) return member(owner, step);
    const items = only(owner, LIST);
    return choose(
      and(is(owner, LIST), not(isEmpty(items))),
      node("select", "[]", [items, arithmetic("-", sizeOf(items), literal(1))], itemShape(items.shape)),
      MISSING,
    );
  }

  /** Every operation is worked out on the object as it came, so none may depend on what an earlier one did. */
  private checkIndependent({ op, steps }: Edit): void {
    for (const earlier of this.written) {
      const shared = earlier.findIndex((step, at) => step.id !== steps[at]?.id);
      const [mine, theirs] = [steps[shared], earlier[shared]];
      const bothAppend = shared < 0 && op === "add" && steps.length === earlier.length && textIn(steps.at(-1)) === "-";
      const mayCollide =
        !mine ||
        !theirs ||
        (isIndex(mine) && (shared === earlier.length - 1 || Number(mine.value) < 0 || Number(theirs.value) < 0)) ||
        mine.op !== "literal" ||
        theirs.op !== "literal";
      if (mayCollide && !bothAppend)
        decline(
          "an operation on what an earlier one changed cannot be converted",
          "join the two, or give each a rule of its own",
        );
    }
    this.written.push(steps);
    const innermost = this.loops.at(-1);
    const last = steps.at(-1) ?? FALSE;
    const shifts = op !== "replace" && last.shape.kinds === INT && last.value !== -1;
    if (innermost && shifts && !(op === "remove" && innermost.descends && last.id === innermost.binds[0].id))
      decline("a loop that shifts the items of a list can be converted only where it removes them in descending order");
    if (
      innermost &&
      op === "remove" &&
      !this.loops.every(({ binds }) => steps.some(({ free }) => free.includes(binds[0].id)))
    )
      decline("a loop that removes one path several times cannot be converted");
  }

  private edit(edit: Edit, trouble: Trouble): Cel {
    const { op, steps, value } = edit;
    this.checkIndependent(edit);
    const parts: Cel[] = [];
    let [current, pointer] = [this.root, literal("")];
    for (const [at, step] of steps.entries()) {
      const [owner, next] = [current, steps[at + 1]];
      const isLastItem = step.value === -1;
      if (Number(step.value) < -1 || (isIndex(step) && owner.shape.kinds & MAP && !(owner.shape.kinds & LIST)))
        decline("this index cannot be converted");
      const size = choose(is(owner, LIST), sizeOf(only(owner, LIST)), literal(0));
      current = this.child(owner, step);
      const position = isLastItem
        ? choose(has(current), arithmetic("-", sizeOf(only(owner, LIST)), literal(1)), literal(0))
        : step;
      const appends = op === "add" && isLastItem && !next;
      pointer = appends ? below(pointer, "-") : below(pointer, step.value === "-" && next ? size : position);
      if (op !== "add" || !next || this.ensured.has(pointer.id)) continue;
      // Only the item just past a list's end can be created.
      if (step.shape.kinds === INT && !isLastItem) trouble.fail(and(is(current, NIL), compare(">", step, size)));
      if (step.value === "-" && this.loops.length > 0)
        decline("a loop that appends through `-` in the middle of a path cannot be converted");
      if (step.value !== "-") this.ensured.add(pointer.id);
      const create = provided(is(current, NIL), operation("add", pointer, { value: literal(isIndex(next) ? [] : {}) }));
      if (this.loops.length > 0 && !this.isRepeated(create)) this.preparations.push(create);
      else if (this.loops.every(({ binds }) => pointer.free.includes(binds[0].id)) || create.id === EMPTY.id)
        parts.push(create);
      else decline("nested loops that share a parent which may be missing cannot be converted");
    }
    if (op === "remove") {
      if (textIn(steps.at(-1)) === "-") decline("`-` names no item that could be removed");
      return provided(has(current), operation("remove", pointer));
    }
    if (op === "replace") trouble.fail(not(has(current)));
    return sequence(...parts, operation(op, pointer, { value }));
  }
}
