import { isArray, isObject } from "../../../values/json.ts";
import { BOOL, INT, STRING } from "./shape.ts";
import { arg, type Cel, call, entriesOf, literal, node, not, TRUE, textIn } from "./tree.ts";

const WIDTH = 104;
const RESERVED = new Set(
  "as break const continue else for function if import in let loop package namespace return var void while true false null object oldObject request params variables resource image images http json yaml list map string int type time user hash math sets regex exceptions generator authorizer".split(
    " ",
  ),
);

export function quote(text: string): string {
  if (/^[ -&(-~]*$/.test(text) && text.includes("\\") && !text.endsWith("\\")) return `r'${text}'`;
  const escaped = JSON.stringify(text)
    .slice(1, -1)
    .replace(/\\.|'/g, (found) => (found === '\\"' ? '"' : found === "'" ? "\\'" : found));
  return `'${escaped.replace(/[^ -~]/gu, (found) => {
    const code = found.codePointAt(0) ?? 0;
    return code > 0xffff ? `\\U${code.toString(16).padStart(8, "0")}` : `\\u${code.toString(16).padStart(4, "0")}`;
  })}'`;
}

/** A constant list or map as the node that builds it. */
function spelt(of: Cel): Cel {
  if (isArray(of.value)) return node("list", "", of.value.map(literal), of.shape);
  return isObject(of.value)
    ? node(
        "map",
        "",
        Object.entries(of.value).flatMap(([key, value]) => [literal(key), literal(value), TRUE]),
        of.shape,
      )
    : of;
}

/** The type that CEL's checker gives an expression, or `?` where that is not certain. */
function staticType(written: Cel): string {
  const of = spelt(written);
  const { kinds } = of.shape;
  if (of.op === "literal")
    return of.value === null ? "null" : typeof of.value === "number" && kinds !== INT ? "double" : typeof of.value;
  if (of.op === "list") return of.args.length > 0 ? `list(${commonType(of.args)})` : "list(?)";
  if (of.op === "map")
    return of.name || (of.args.length > 0 ? `map(${commonType(entriesOf(of).map(({ value }) => value))})` : "map(?)");
  if (of.op === "select") return staticType(arg(of, 0)) === "dyn" ? "dyn" : "?";
  if (of.op === "name")
    return of.definition ? staticType(of.definition) : /^(object|oldObject)$/.test(of.name) ? "dyn" : "?";
  if (of.op === "if")
    return of.args.slice(1).every((each) => staticType(each) === staticType(arg(of, 1))) ? staticType(arg(of, 1)) : "?";
  if (of.name === "dyn" || (of.name === "orValue" && staticType(arg(of, 0)) === "dyn")) return "dyn";
  if (of.name === "orValue" || of.name === "value" || (of.name === "+" && of.args.every(({ op }) => op !== "literal")))
    return "?";
  return kinds === BOOL ? "boolean" : kinds & ~STRING ? "?" : "string";
}

function commonType(items: readonly Cel[]): string {
  const [first = "?", ...rest] = items.map(staticType);
  return rest.length === 0 || (!first.includes("?") && rest.every((type) => type === first)) ? first : "dyn";
}

/** Kyverno compiles a list or a map only if its items are of one type. */
function ofOneType(items: readonly Cel[]): readonly Cel[] {
  return commonType(items) === "dyn"
    ? items.map((item) => (staticType(item) === "dyn" ? item : call("dyn", [item], item.shape)))
    : items;
}

/** Whether it is read from an object, so that the checker knows nothing of its type. */
function isDynamic(of: Cel): boolean {
  if (of.definition) return isDynamic(of.definition);
  if (of.op === "if") return of.args.slice(1).some(isDynamic);
  return (
    of.op === "select" ||
    of.name === "orValue" ||
    of.name === "dyn" ||
    (of.op === "name" && !of.name.startsWith("request.")) ||
    /^(resource|image|globalContext)\./.test(of.name)
  );
}

/** So does the checker with the two sides of a choice, or of `+` and `==`. */
function unified(sides: readonly Cel[]): readonly Cel[] {
  const known = sides.map(staticType).filter((type) => type !== "dyn" && type !== "?" && !type.includes("?"));
  const kinds = sides
    .filter((side) => !isDynamic(side))
    .map(({ shape }) => (shape.kinds & STRING ? shape.kinds | STRING : shape.kinds));
  const clash = new Set(known).size > 1 || new Set(kinds).size > 1;
  const wrapped = sides.findIndex(({ op }) => op === "literal");
  return clash
    ? sides.map((side, at) => (at === Math.max(wrapped, 0) ? call("dyn", [side], side.shape) : side))
    : sides;
}

function precedence({ op, name }: Cel): number {
  if (op === "binary") return name === "+" || name === "-" ? 5 : 4;
  return op === "if" ? 1 : op === "or" ? 2 : op === "and" ? 3 : op === "not" ? 6 : 7;
}

function indented(text: string): string {
  return `  ${text.replaceAll("\n", "\n  ")}`;
}

type Names = ReadonlyMap<number, string>;

/** The parts of a loop's body that deserve a name, each with one, and after those that it holds. */
export type Shared = (body: Cel, isKnown: (id: number) => boolean) => readonly (readonly [Cel, string])[];

/** Lays out one expression. With an infinite width, that is on one line. */
class Layout {
  constructor(
    private readonly names: Names,
    private readonly width: number,
    private readonly shared: Shared,
  ) {}

  text(of: Cel): string {
    const name = this.names.get(of.id);
    if (name) return name;
    if (this.width === Number.POSITIVE_INFINITY) return this.write(spelt(of));
    const flat = new Layout(this.names, Number.POSITIVE_INFINITY, this.shared).text(of);
    return flat.length <= this.width ? flat : this.write(spelt(of));
  }

  private get breaks(): boolean {
    return this.width !== Number.POSITIVE_INFINITY;
  }

  private inner(names = this.names): Layout {
    return new Layout(names, Math.max(this.width - 2, 60), this.shared);
  }

  private operand(of: Cel, least: number): string {
    if (precedence(of) >= least || this.names.has(of.id)) return this.text(of);
    return `(${this.inner().text(of).replaceAll("\n", "\n ")})`;
  }

  private enclosed(open: string, parts: readonly string[], close: string): string {
    const flat = `${open}${parts.join(", ")}${close}`;
    if (
      !this.breaks ||
      parts.length === 0 ||
      (parts.length === 1 && (/^[[{]/.test(flat.slice(open.length)) || flat.length < 40))
    )
      return flat;
    if (open === "[" && parts.every((part) => /^'[^\n]{0,28}'$/.test(part)))
      return `[\n${indented(parts.join(", ").replace(/(.{60,90}?',) (?=')/g, "$1\n"))}\n]`;
    return `${open}\n${indented(parts.join(",\n"))}\n${close}`;
  }

  private fits(text: string): boolean {
    return text.length <= this.width && !text.includes("\n");
  }

  /** As many parts of a text on each line as fit. */
  private filled(parts: readonly string[]): string {
    return parts.reduce((text, part) => {
      const line = `${text.slice(text.lastIndexOf("\n") + 1)} + ${part}`;
      return `${text} +${this.fits(line) ? " " : "\n"}${part}`;
    });
  }

  /** `isLink` is for a choice that continues another. */
  private write(of: Cel, isLink = false): string {
    const [first, second] = [arg(of, 0), arg(of, 1)];
    const gap = this.breaks ? "\n" : " ";
    const each = (parts: readonly Cel[]): string[] => parts.map((part) => this.inner().text(part));
    switch (of.op) {
      case "literal":
        if (typeof of.value === "number" && Math.abs(of.value) >= 2 ** 63) return of.value.toExponential();
        return typeof of.value === "string" ? quote(of.value) : String(of.value);
      case "name":
        return of.name;
      case "select":
        return (
          this.operand(first, 7) +
          (of.name.startsWith(".") ? `${of.name}${textIn(second)}` : `${of.name.slice(0, -1)}${this.text(second)}]`)
        );
      case "not":
        return `!${this.operand(first, 7)}`;
      case "and":
      case "or":
        return of.args.map((part) => this.operand(part, 4)).join(`${of.op === "and" ? " &&" : " ||"}${gap}`);
      case "if": {
        const [then = TRUE, otherwise = TRUE] = unified(of.args.slice(1));
        const rest =
          otherwise.op === "if" && !this.names.has(otherwise.id)
            ? this.write(otherwise, true)
            : this.inner().text(otherwise).replaceAll("\n", "\n  ");
        const [test, chosen] = [this.operand(first, 2), this.inner().operand(then, 2)];
        // A chain of choices reads as a table, with one row for each.
        const isRow = (isLink || otherwise.op === "if") && this.fits(`${test} ? ${chosen}`);
        return `${test}${isRow ? " " : gap}? ${chosen.replaceAll("\n", "\n  ")}${gap}: ${rest}`;
      }
      case "binary": {
        const sides =
          of.name === "==" || of.name === "!="
            ? of.args.filter(({ value }) => value === null).length > 0
              ? of.args
              : unified(of.args)
            : of.args;
        const parts = sides.map((part, at) => this.operand(part, of.name === "-" && at > 0 ? 6 : 5));
        if (of.name === "+" && of.shape.kinds & STRING && this.breaks) return this.filled(parts);
        const staysOnLine = parts.some((part) => part.includes("\n")) || (parts.at(-1)?.length ?? 0) < 12;
        return parts.join(` ${of.name}${of.name === "+" || !staysOnLine ? gap : " "}`);
      }
      case "list":
        return this.enclosed("[", each(ofOneType(of.args)), "]");
      case "map":
        return this.enclosed(`${of.name}{`, this.entries(of), "}");
      case "method": {
        const target = first.value === null ? "dyn(null)" : this.operand(first, 7);
        const flat = new Layout(this.names, Number.POSITIVE_INFINITY, this.shared);
        const args = of.args
          .slice(1)
          .map((part) => flat.text(part))
          .join(", ");
        return args.length < 40
          ? `${target}.${of.name}(${args})`
          : target + this.enclosed(`.${of.name}(`, each(of.args.slice(1)), ")");
      }
      case "loop":
        return this.loop(of);
      default:
        return this.enclosed(`${of.name}(`, of.name === "dyn" ? [this.text(first)] : each(of.args), ")");
    }
  }

  private entries(of: Cel): string[] {
    const entries = entriesOf(of);
    const isMixed = entries.some(({ when }) => when.id !== TRUE.id);
    const written = entries.map(({ value }) => value);
    const values = of.name
      ? written
      : isMixed
        ? written.map((value) => call("dyn", [value], value.shape))
        : ofOneType(written);
    return entries.map(({ key, when }, at) => {
      const [name, text] = [of.name ? textIn(key) : this.text(key), this.inner().text(values[at] ?? TRUE)];
      const value = precedence(values[at] ?? TRUE) < 7 ? text.replaceAll("\n", "\n  ") : text;
      return when.id === TRUE.id
        ? `${name}: ${value}`
        : `?${name}: ${this.inner().operand(when, 2)} ? optional.of(${value}) : optional.none()`;
    });
  }

  private loop(of: Cel): string {
    const [over, guard, body, binds = []] = [arg(of, 0), arg(of, 1), arg(of, 2), of.binds];
    if (of.name === "all" && body.op === "not" && precedence(of) === 7 && arg(body, 0).op === "method")
      return this.write(node("not", "", [not(of)], of.shape));
    const names = new Map(this.names);
    const declare = (id: number, label: string): string => {
      const base = RESERVED.has(label) ? "item" : label;
      let name = base;
      for (let count = 2; [...names.values()].includes(name); count++) name = `${base}${count}`;
      names.set(id, name);
      return name;
    };
    const variables = binds.map(({ id, label = "item" }) => declare(id, label));
    const isFilter = of.name === "map" && binds.length === 1 && body.id === binds[0]?.id && guard.id !== TRUE.id;
    const name = isFilter ? "filter" : of.name === "map" && binds.length > 1 ? "transformList" : of.name;
    const parts = guard.id === TRUE.id ? [] : [this.inner(names).text(guard)];
    // Kyverno has no `cel.bind` in mutations, but a loop over one value names it too.
    const [macro, end] = body.shape.kinds === BOOL ? ["all", ")"] : ["map", ")[0]"];
    const bindings = this.shared(body, (id) => names.has(id)).map(([part, label]) => {
      const text = this.inner(names).inner().text(part);
      return `[${text.replaceAll("\n", "\n ")}].${macro}(${declare(part.id, label)},`;
    });
    const inside = bindings.reduce((layout) => layout.inner(), this.inner(names));
    const bound = (rest: string, opening: string): string =>
      this.breaks ? `${opening}\n${indented(rest)}\n${end}` : `${opening} ${rest}${end}`;
    if (!isFilter) parts.push(bindings.reduceRight(bound, inside.text(body)));
    const head = `${this.operand(over, 7)}.${name}(${variables.join(", ")},`;
    const flat = `${head} ${parts.join(", ")})`;
    const isShortTail = head.includes("\n") && this.fits(flat.slice(head.lastIndexOf("\n") + 1));
    return this.breaks && !isShortTail ? `${head}\n${indented(parts.join(",\n"))}\n)` : flat;
  }
}

/** The text of a lowered expression, wrapped where it is long. */
export function print(of: Cel, shared: Shared = () => []): string {
  return new Layout(new Map(), WIDTH, shared).text(of);
}
