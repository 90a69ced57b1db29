import { movePodPaths } from "../../../engine/legacy/autogen.ts";
import { JmespathSyntaxError } from "../../../lang/jmespath/errors.ts";
import { parseJmespath } from "../../../lang/jmespath/parser.ts";
import { inputPaths } from "../../../lang/jmespath/syntax.ts";
import { resolveReferences } from "../../../lang/template/references.ts";
import { parseText, splitText } from "../../../lang/template/text.ts";
import type { FieldPath } from "../../../values/field-path.ts";
import { isArray, isObject, type Json } from "../../../values/json.ts";
import { only } from "../cel/loops.ts";
import { ANY, NIL, STRING } from "../cel/shape.ts";
import { type Cel, concat, is, list, literal, map, not, TRUE, textIn } from "../cel/tree.ts";
import { decline, within } from "../declined.ts";
import { LIMITS, mayHoldQuotes } from "../limits.ts";
import { POD_FIELD, type Subject } from "../subject.ts";
import { type Found, present, translateJmespath } from "./jmespath.ts";
import { insertedText } from "./text.ts";
import type { Trouble } from "./trouble.ts";

type Binding = (trouble: Trouble) => Found;
type Piece = string | Cel;

/** Stands for a nested variable while the expression around it is parsed. It is a valid name and valid text. */
const TOKEN = /__nested(\d+)(value)?__/;

const QUOTED = /(['"`])(?:\\.|(?!\1)[^\\])*\1/gs;

/** A variable whose text is known, as that text. */
export function asWritten(piece: Piece): Piece {
  return typeof piece === "string" ? piece : (textIn(piece) ?? piece);
}

export function joinPieces(pieces: readonly Piece[]): Cel {
  return concat(
    "text",
    pieces.map((piece) => (typeof piece === "string" ? literal(piece) : insertedText(piece))),
  );
}

/** The variables that a part of a legacy rule sees, as CEL. */
export class Scope {
  constructor(
    readonly subject: Subject,
    private readonly bindings: ReadonlyMap<string, Binding> = new Map(),
    /** Told of each path that is read. */
    readonly onRead?: (path: readonly string[]) => void,
  ) {}

  binding(name: string, binding: Binding): Scope {
    return new Scope(this.subject, new Map(this.bindings).set(name, binding), this.onRead);
  }

  with(values: Readonly<Record<string, Cel>>): Scope {
    return Object.entries(values).reduce<Scope>(
      (scope, [name, value]) => scope.binding(name, () => present(value)),
      this,
    );
  }

  watched(onRead: Scope["onRead"]): Scope {
    return new Scope(this.subject, this.bindings, onRead);
  }

  /** A text with `{{ }}` variables, in pieces. */
  pieces(text: string, trouble: Trouble): Piece[] {
    return parseText<Cel>(text, (inside, earlier) => {
      const { value, missing } = this.find(
        splitText(inside.trim().replace(/^-/, ""), earlier),
        undefined,
        false,
        trouble,
      );
      trouble.fail(missing);
      return value;
    });
  }

  /** Text that is one variable gives that value, of any type. */
  text(text: string, trouble: Trouble): Cel {
    const pieces = this.pieces(text, trouble);
    const [first] = pieces;
    return pieces.length === 1 && typeof first === "object" ? first : joinPieces(pieces);
  }

  key(text: string, trouble: Trouble): Cel {
    const key = this.text(text, trouble);
    trouble.fail(not(is(key, STRING)));
    return only(key, STRING);
  }

  /** A value whose texts and keys may hold variables. */
  fill(value: Json, trouble: Trouble): Cel {
    const fill = (part: Json): Cel => {
      if (typeof part === "string") return this.text(part, trouble);
      if (isArray(part)) return list(part.map((item, index) => within([index], () => fill(item))));
      if (!isObject(part)) return literal(part);
      return map(
        Object.entries(part).map(([key, member]) =>
          within([key], () => ({ key: this.key(key, trouble), value: fill(member), when: TRUE })),
        ),
      );
    };
    return fill(withReferences(value));
  }

  /** A field that holds a bare JMESPath. Without an `input`, it reads the variables. */
  query(source: string, input: Cel | undefined, trouble: Trouble): Found {
    return this.find(this.pieces(source, trouble), input, true, trouble);
  }

  private find(given: readonly Piece[], input: Cel | undefined, isBare: boolean, trouble: Trouble): Found {
    const pieces = given.map(asWritten);
    const nested = pieces.filter((piece) => typeof piece !== "string");
    const written = pieces
      .map((piece) => (typeof piece === "string" ? piece : `__nested${nested.indexOf(piece)}__`))
      .join("")
      .trim();
    if (written === "@" && !input) decline("{{ @ }} cannot be converted", "name the field in full");
    if (new RegExp(`^${TOKEN.source}$`).test(written))
      decline("a variable whose value is itself a query cannot be converted");
    const source = written.replace(/`\s*__nested(\d+)__\s*`/g, "'__nested$1value__'");
    if (TOKEN.test(source.replace(QUOTED, "")))
      decline(
        "a variable that is nested outside quotes becomes part of the query, which CEL cannot interpret at run time",
        'put it in double quotes, as in labels."{{ key }}"',
      );
    if (nested.some(mayHoldQuotes)) this.subject.notes.add(LIMITS.nestedVariable);
    const syntax = parsed(this.subject.controllers.length > 0 ? movePodPaths(source, [POD_FIELD]) : source);
    if (!input) for (const path of inputPaths(syntax)) this.onRead?.(path);
    const constant = (value: Json): Cel => {
      if (typeof value !== "string")
        return TOKEN.test(literal(value).name)
          ? decline("a variable within a JSON literal cannot be converted")
          : literal(value);
      const [, index, isValue] = TOKEN.exec(value) ?? [];
      const whole = isValue && nested[Number(index)];
      if (!whole)
        return joinPieces(
          value.split(/__nested(\d+)__/).map((piece, at) => (at % 2 === 0 ? piece : (nested[Number(piece)] ?? ""))),
        );
      if (whole.shape.kinds & STRING && (whole.shape.kinds | NIL) !== ANY)
        decline("text that is parsed as a JSON literal cannot be converted", "put the variable in single quotes");
      trouble.fail(is(whole, STRING));
      return only(whole, ~STRING);
    };
    const variable = (name: string, own: Trouble): Found | undefined => {
      if (TOKEN.test(name)) decline("a variable whose name is computed cannot be converted");
      return this.bindings.get(name)?.(own) ?? this.subject.variable(name, isBare, own);
    };
    return translateJmespath(syntax, input, { variable, constant }, trouble);
  }
}

function parsed(source: string): ReturnType<typeof parseJmespath> {
  try {
    return parseJmespath(source);
  } catch (error) {
    if (error instanceof JmespathSyntaxError)
      decline("a variable is nested where the query around it cannot be read without its value");
    throw error;
  }
}

/** With each `$(./../field)` replaced by what it refers to. */
export function withReferences(document: Json, value = document, path: FieldPath = []): Json {
  if (typeof value === "string") return resolveReferences(value, document, path, decline);
  if (isArray(value)) return value.map((item, index) => withReferences(document, item, [...path, index]));
  return isObject(value)
    ? Object.fromEntries(
        Object.entries(value).map(([key, member]) => [key, withReferences(document, member, [...path, key])]),
      )
    : value;
}
