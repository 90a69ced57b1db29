import { type Anchor, holdsAnchor, parseKey } from "../../../engine/legacy/anchors.ts";
import type { Schema } from "../../../schemas/schema.ts";
import {
  isArray,
  isObject,
  type Json,
  type JsonArray,
  type JsonObject,
  objectAt,
  withoutField,
} from "../../../values/json.ts";
import { all, asList, byKind, exists, flattened, isEmpty, itemVariable, loop, mapped, only } from "../cel/loops.ts";
import { INT, itemShape, LIST, MAP, NIL, STRING, shapeOf } from "../cel/shape.ts";
import { simplify } from "../cel/simplify.ts";
import {
  and,
  arithmetic,
  type Cel,
  choose,
  compare,
  EMPTY,
  equal,
  FALSE,
  has,
  is,
  labelled,
  list,
  literal,
  loopVariable,
  MISSING,
  map,
  member,
  method,
  node,
  not,
  noteCompared,
  or,
  TRUE,
} from "../cel/tree.ts";
import { decline, within } from "../declined.ts";
import type { Scope } from "../expressions/scope.ts";
import { comparedText } from "../expressions/text.ts";
import { Trouble } from "../expressions/trouble.ts";
import { LIMITS } from "../limits.ts";
import { below, ensure, operation, provided, sequence } from "./operations.ts";
import { PatternTranslator, passes } from "./pattern.ts";

const ANCHORS: readonly Anchor[] = ["condition", "global", "add", "equality"];

/** A place in the object that is patched. */
export interface Place {
  readonly current: Cel;
  readonly pointer: Cel;
  readonly schema: Schema | undefined;
}

/** What a part of a patch does, provided that it is not `unmet`. */
interface Merge {
  /** A conditional or global anchor does not hold. */
  readonly unmet: Cel;
  readonly unmetGlobally: Cel;
  /** Something is left of it once the anchors are decided. */
  readonly remains: Cel;
  readonly operations: Cel;
  /** It does more than reorder a list. */
  readonly changes: Cel;
}

/** The `foreach` around a patch. Its element is free in whatever reads it, until a part of the patch binds it. */
export interface Repetition {
  readonly over: Cel;
  readonly binds: readonly [index: Cel, element: Cel];
  readonly runs: Cel;
}

const NOTHING_TO_DO: Merge = { unmet: FALSE, unmetGlobally: FALSE, remains: FALSE, operations: EMPTY, changes: FALSE };

function edit(operations: Cel, changes: Cel): Merge {
  return { ...NOTHING_TO_DO, remains: TRUE, operations, changes };
}

function into({ current, pointer, schema }: Place, key: Cel): Place {
  return {
    current: member(current, key),
    pointer: below(pointer, key),
    schema: schema?.field(String(key.value ?? "*")),
  };
}

/** Mirrors the engine's `strategicMerge`, as JSON Patch operations that are worked out on the object as it came. */
export class MergeTranslator {
  private reorders = false;

  constructor(
    private readonly scope: Scope,
    private readonly repetition?: Repetition,
  ) {}

  translate(patch: Json, root: Place): Cel {
    if (!isObject(patch)) decline("a patch that is not written as a map cannot be converted");
    const { unmet, operations, changes } = this.merge(patch, root);
    // Outside a loop, a merge that would only reorder lists does nothing.
    return provided(and(not(unmet), this.reorders && !this.repetition ? changes : TRUE), operations);
  }

  private filled(patch: Json): Cel {
    return this.scope.fill(patch, new Trouble());
  }

  private isRepeated({ free }: Cel): boolean {
    return this.repetition?.binds.some(({ id }) => free.includes(id)) === true;
  }

  /** What a patch without anchors makes where there is nothing yet. */
  private fresh(patch: Json): Cel {
    if (isArray(patch))
      return list(
        patch.map((item) =>
          item === null ? decline("null in a list of a patch cannot be converted") : this.fresh(item),
        ),
      );
    if (!isObject(patch)) return this.scalar(patch);
    return map(
      Object.entries(this.withoutDirective(patch)).map(([key, part]) => {
        const value = this.fresh(part);
        return { key: this.scope.key(key, new Trouble()), value: only(value, ~NIL), when: not(is(value, NIL)) };
      }),
    );
  }

  private withoutDirective(patch: JsonObject): JsonObject {
    return "$patch" in patch
      ? within(["$patch"], () => decline("the directive $patch cannot be converted", "use patchesJson6902"))
      : patch;
  }

  private scalar(patch: Json): Cel {
    const value = this.filled(patch);
    return value.shape.kinds & (LIST | MAP)
      ? decline(
          "a variable that may be a list or a map cannot be merged in CEL",
          "give the kind's CRD with --crd, or use patchesJson6902",
        )
      : value;
  }

  private merge(patch: Json, place: Place): Merge {
    const { current, pointer, schema } = place;
    if (typeof patch === "object" && patch !== null && current.id === MISSING.id && !holdsAnchor(patch, ANCHORS))
      return edit(operation("add", pointer, { value: this.fresh(patch) }), TRUE);
    if (isObject(patch)) return this.map(this.withoutDirective(patch), place);
    if (isArray(patch)) return this.list(patch, place);
    const written = this.scalar(patch);
    if (written.value !== undefined) noteCompared(current, written.value);
    // A number or a boolean that replaces text stays text.
    const asText = schema?.type === "any" ? FALSE : is(current, STRING);
    const value =
      written.shape.kinds & ~(STRING | NIL)
        ? choose(asText, comparedText(only(written, ~NIL)), only(written, ~NIL))
        : only(written, ~NIL);
    const removes = is(written, NIL);
    return edit(
      choose(removes, provided(has(current), operation("remove", pointer)), operation("add", pointer, { value })),
      choose(removes, has(current), not(equal(current, value))),
    );
  }

  private meets(condition: Json, value: Cel): Cel {
    return and(
      has(value),
      holdsAnchor(condition, ["add"]) ? TRUE : passes(new PatternTranslator(this.scope, false).match(condition, value)),
    );
  }

  private map(patch: JsonObject, place: Place): Merge {
    const members = Object.entries(patch).map(([written, part]) => {
      const { anchor, key } = parseKey(written);
      if (anchor && !ANCHORS.includes(anchor))
        within([written], () => decline("this anchor has no meaning in a patch", "remove it"));
      const name = this.scope.key(key, new Trouble());
      return { written, anchor, part, name, own: into(place, name) };
    });
    const unmetOf = (wanted: Anchor): Cel =>
      or(
        ...members
          .filter(({ anchor }) => anchor === wanted)
          .map(({ written, part, own }) => within([written], () => not(this.meets(part, own.current)))),
      );
    let [unmetGlobally, unmet] = [unmetOf("global"), or(unmetOf("global"), unmetOf("condition"))];
    const edits = members
      .filter(({ anchor, part }) => (anchor !== "condition" && anchor !== "global") || holdsAnchor(part, ["add"]))
      .map(({ written, anchor, part, name, own }) => {
        const applies = anchor === "add" ? not(has(own.current)) : anchor === "equality" ? has(own.current) : TRUE;
        const inner = within([written], () => this.merge(part, anchor === "add" ? { ...own, current: MISSING } : own));
        unmetGlobally = or(unmetGlobally, and(not(unmet), applies, inner.unmetGlobally));
        unmet = or(unmet, and(applies, inner.unmet));
        const result = {
          remains: and(applies, inner.remains),
          operations: provided(applies, inner.operations),
          changes: and(applies, inner.changes),
        };
        if (!this.repetition || !this.isRepeated(name) || this.isBound) return result;
        if (anchor || typeof part === "object")
          decline("a key that a loop computes can be converted only with a plain value");
        const { over, binds, runs } = this.repetition;
        const each = flattened(loop("map", over, binds, runs, result.operations));
        // The loop goes backwards, which shows where two elements give one key.
        return {
          ...result,
          operations: name.args.concat(name).some((part) => part.shape.fields.some((each) => each.name === "name"))
            ? each
            : method(each, "reverse", [], each.shape),
        };
      });
    const remains = holdsAnchor(patch, ANCHORS) ? or(...edits.map((each) => each.remains)) : TRUE;
    const operations = sequence(
      provided(remains, ensure(place.current, place.pointer, literal({}))),
      ...edits.map((each) => each.operations),
    );
    return {
      unmet,
      unmetGlobally,
      remains,
      operations,
      changes: or(and(remains, not(is(place.current, MAP))), ...edits.map((each) => each.changes)),
    };
  }

  private isBound = false;

  private list(patch: JsonArray, place: Place): Merge {
    const elements = byKind(place.current, (one, kind) => (kind === LIST ? one : EMPTY));
    const isKeyed = place.schema?.patchStrategies.includes("merge") === true;
    const conditions = patch.filter((item) => holdsAnchor(item, ["global"]));
    const items = patch.filter((item) => !conditions.includes(item));
    const unmet = or(
      ...conditions.map((item) => {
        const of = (element: Cel): Merge =>
          this.item(item, { ...place, current: element, schema: place.schema?.items });
        const noneMeets = all(elements, (element) => of(element).unmet);
        // Without a conditional anchor, an element that does not meet the item fails it globally.
        return holdsAnchor(item, ["condition"]) || objectAt(item)?.name !== undefined
          ? and(
              noneMeets,
              or(
                isEmpty(elements),
                exists(elements, (element) => of(element).unmetGlobally),
              ),
            )
          : noneMeets;
      }),
    );
    const [first = null] = items;
    const ownName =
      isObject(first) &&
      ["name", "(name)"].find(
        (key) =>
          this.repetition &&
          !this.isBound &&
          this.filled(first[key] ?? null).id === member(this.repetition.binds[1], "name").id,
      );
    let own = NOTHING_TO_DO;
    if ((ownName || items.some((item) => holdsAnchor(item, ANCHORS))) && items.length > 1)
      decline(
        "a list with several items, of which one has an anchor, cannot be converted",
        "give each item a rule of its own",
      );
    if (ownName && isObject(first)) own = within([0], () => this.elementsOfLoop(first, ownName, place));
    else if (holdsAnchor(first, ANCHORS)) own = within([0], () => this.tied(first, elements, place, isKeyed));
    else if (isKeyed && items.length > 0) own = this.keyed(items, elements, place);
    else if (isKeyed && patch.length === 0)
      own = edit(ensure(place.current, place.pointer, EMPTY), not(is(place.current, LIST)));
    else if (items.length > 0 || patch.length === 0)
      own = edit(
        operation("add", place.pointer, { value: this.fresh(items) }),
        not(equal(place.current, this.fresh(items))),
      );
    return { ...own, unmet, unmetGlobally: unmet };
  }

  /** An anchored item that gives a name without an anchor is for the element of that name only. */
  private item(item: Json, place: Place): Merge {
    if (!isObject(item) || item.name === undefined) return this.merge(item, place);
    const [name, inner] = [member(place.current, "name"), this.merge(withoutField(item, "name"), place)];
    if (typeof item.name !== "string" || has(name).id !== TRUE.id)
      decline("an anchored item with a name can be converted only where every element has a name");
    return {
      ...inner,
      remains: TRUE,
      unmet: or(holdsAnchor(item, ["condition", "global"]) ? FALSE : not(this.meets(item.name, name)), inner.unmet),
    };
  }

  private tied(item: Json, elements: Cel, place: Place, isKeyed: boolean): Merge {
    const binds = [loopVariable("i", shapeOf(INT)), itemVariable(elements)] as const;
    const inner = this.item(item, {
      current: binds[1],
      pointer: below(place.pointer, binds[0]),
      schema: place.schema?.items,
    });
    return this.eachOf({ over: elements, binds, runs: not(inner.unmet) }, inner, place, isKeyed);
  }

  /** An item that names the loop's own element. */
  private elementsOfLoop(item: JsonObject, key: string, place: Place): Merge {
    const { repetition } = this;
    const rest = withoutField(item, key);
    if (
      !repetition ||
      place.schema?.patchMergeKey !== "name" ||
      simplify(repetition.over).id !== simplify(asList(place.current)).id ||
      holdsAnchor(rest, ["global"])
    )
      return decline("a loop's patch can be converted only where it edits the list that the loop goes through");
    // Beside an anchor, a name is a pattern. CEL has no fold that could apply several turns to one element.
    const hasUniqueNames = place.current.shape.fields.every(({ name }) => /^volumes$|containers$/i.test(name));
    if (holdsAnchor(item, ANCHORS) || !hasUniqueNames) this.scope.subject.notes.add(LIMITS.sharedTurn);
    this.isBound = true;
    const inner = this.merge(rest, {
      current: repetition.binds[1],
      pointer: below(place.pointer, repetition.binds[0]),
      schema: place.schema.items,
    });
    this.isBound = false;
    // The engine puts init containers back in their order after a loop.
    const keepsOrder = place.current.shape.fields.some(({ name }) => name === "initContainers");
    return this.eachOf(
      { ...repetition, runs: and(repetition.runs, not(inner.unmet)) },
      key === "name" ? { ...inner, remains: TRUE } : inner,
      place,
      !keepsOrder,
    );
  }

  /** In a keyed list, the entries that a patch names move to the front. */
  private eachOf({ over, binds, runs }: Repetition, inner: Merge, { pointer }: Place, movesForward: boolean): Merge {
    const applies = simplify(and(runs, inner.remains));
    const some = (test: Cel): Cel =>
      test.free.includes(binds[0].id)
        ? not(isEmpty(loop("map", over, binds, test, TRUE)))
        : loop("exists", over, [binds[1]], TRUE, test);
    const moves = movesForward && applies.id !== TRUE.id;
    this.reorders ||= moves;
    const forward = moves
      ? flattened(
          mapped(loop("map", over, binds, applies, binds[0]), (from, to) =>
            operation("move", below(pointer, to), { from: below(pointer, from) }),
          ),
        )
      : EMPTY;
    return {
      ...NOTHING_TO_DO,
      remains: some(applies),
      changes: some(and(applies, inner.changes)),
      operations: sequence(flattened(loop("map", over, binds, applies, inner.operations)), forward),
    };
  }

  private keyed(items: JsonArray, elements: Cel, place: Place): Merge {
    const { pointer, schema } = place;
    const key = schema?.patchMergeKey;
    if ((schema?.listMapKeys.length ?? 0) > 1)
      decline("a list whose entries have several keys cannot be merged in CEL", "use patchesJson6902");
    const names = items.map((item) =>
      this.scalar(key === undefined ? item : isObject(item) ? (item[key] ?? null) : null),
    );
    if (
      names.some((name) => name.shape.kinds & NIL) ||
      (names.length > 1 &&
        (names.some(({ op }) => op !== "literal") || new Set(names.map(({ id }) => id)).size < names.length))
    )
      decline("the items of this list need different keys that are written out");
    const existing = key === undefined ? elements : mapped(elements, (each) => member(each, key));
    const positions = names.map((name) => {
      if (name.value !== undefined) noteCompared(existing, name.value);
      return labelled(method(existing, "indexOf", [name], INT), "position");
    });
    const isNew = (position: Cel): Cel => compare("<", position, literal(0));
    this.reorders = true;
    const edits = items.map((item, at) => {
      const [position = literal(0), to] = [positions[at], below(pointer, literal(at))];
      const current = node("select", "[]", [only(place.current, LIST), position], itemShape(elements.shape));
      const inner =
        key !== undefined && isObject(item)
          ? within([at], () => this.merge(withoutField(item, key), { current, pointer: to, schema: schema?.items }))
          : NOTHING_TO_DO;
      // Each earlier item that was new, or came from further back, has pushed this one along.
      const from = positions
        .slice(0, at)
        .reduce(
          (sum, other) =>
            arithmetic("+", sum, choose(or(isNew(other), compare(">", other, position)), literal(1), literal(0))),
          position,
        );
      const operations = choose(
        isNew(position),
        operation("add", to, { value: this.fresh(item) }),
        sequence(operation("move", to, { from: below(pointer, from) }), inner.operations),
      );
      return { operations, changes: or(isNew(position), inner.changes) };
    });
    return edit(
      sequence(ensure(place.current, pointer, EMPTY), ...edits.map(({ operations }) => operations)),
      or(...edits.map(({ changes }) => changes)),
    );
  }
}
