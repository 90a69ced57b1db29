import type { JsonObject } from "../../../values/json.ts";
import { lower, needs } from "./lower.ts";
import { print, type Shared } from "./print.ts";
import { BOOL, itemShape, LIST } from "./shape.ts";
import type { Facts } from "./simplify.ts";
import { arg, type Cel, defined, node, somePart, textIn } from "./tree.ts";

export function isLookup({ op, name }: Cel): boolean {
  return op === "call" && /^(resource\.|image\.|globalContext\.|http\.|random$|time\.now$)/.test(name);
}

/** Whether the API server can evaluate it as a webhook's match condition, where no variable or Kyverno library exists. */
export function standsAlone(of: Cel): boolean {
  const isKyvernos = (part: Cel): boolean =>
    isLookup(part) ||
    part.definition !== undefined ||
    (part.op === "name" && /^(dyn\(|variables\.)/.test(part.name)) ||
    (part.op === "call" && /\.|^isImage$|[sS]emver$/.test(part.name));
  // The API server's own CEL gained these only lately.
  const isRecent = (part: Cel): boolean =>
    /^(flatten|sort|sortBy|distinct|transformMapEntry)$/.test(part.name) || (part.binds?.length ?? 0) > 1;
  return !somePart(of, isKyvernos) && !somePart(lower(of), isRecent);
}

export function identifier(text: string): string {
  const name = text.replace(/[^A-Za-z0-9]+(.?)/g, (_, next: string) => next.toUpperCase());
  return /^[A-Za-z]/.test(name) && !/^(in|true|false|null)$/.test(name) ? name : `value${name}`;
}

function suggestedName(of: Cel): string {
  if (of.label) return identifier(of.label);
  const own = of.shape.fields.length > 0 ? of.shape.fields : of.shape.kinds & LIST ? itemShape(of.shape).fields : [];
  const names = new Set(own.map(({ name }) => name));
  if ([...names].every((name) => /containers$/i.test(name)) && names.size > 0 && of.op !== "select")
    return "allContainers";
  let last = [...names][0];
  somePart(of, (part) => {
    if (part.op === "select") last ??= textIn(arg(part, 1));
    return false;
  });
  const name = identifier((last ?? "value").split(/[~/]/).at(-1) ?? "").replace(/^[A-Z](?=[a-z])/, (first) =>
    first.toLowerCase(),
  );
  const isOld = somePart(of, (part) => /^(oldObject|variables\.old)/.test(part.name));
  const role = of.shape.kinds === BOOL ? "-check" : textIn(of.args[0])?.startsWith("(?s)") ? "-pattern" : "";
  return identifier(`${isOld ? "old-" : ""}${name}${role}`);
}

const LEAST_REPEATED = 12;

/** The `variables` of one policy: its lookups, and the parts that its expressions repeat. */
export class Variables {
  private readonly byId = new Map<number, Cel>();
  private readonly written: { name: string; expression: string }[] = [];

  private readonly reserved = new Set<string>();

  reserve(names: readonly string[]): void {
    for (const name of names) this.reserved.add(name);
  }

  /** For a variable whose text is the original policy's own. */
  add(name: string, expression: string): void {
    this.written.push({ name, expression });
  }

  get all(): JsonObject[] {
    return [...this.written];
  }

  /** The text of an expression. Variables are lazy, so naming a part never makes it fail where it did not. */
  text(of: Cel, facts?: Facts): string {
    const plain = lower(of, facts);
    return print(this.withNames(plain, repeatedIn(plain), true), sharedInLoop);
  }

  private withNames(of: Cel, repeated: ReadonlyMap<number, Cel>, isWhole = false): Cel {
    const known = this.byId.get(of.id);
    if (known) return known;
    if (of.definition) {
      const plain = lower(of.definition);
      return this.declare(of, this.withNames(plain, repeatedIn(plain), true));
    }
    const args = of.args.map((each, at) => {
      const isList = at === 0 && of.op === "loop" && each.free.length === 0 && /^(\+|flatten)$/.test(each.name);
      const named = this.withNames(each, repeated, of.name === "has" || isList);
      return isList && !named.definition ? this.declare(each, named) : named;
    });
    const own = of.args.length === 0 ? of : node(of.op, of.name, args, of.shape, { binds: of.binds, label: of.label });
    return !isWhole &&
      of.free.length === 0 &&
      ((of.name === "dyn" && isLookup(arg(of, 0))) || of.name === "globalContext.Get" || repeated.has(of.id))
      ? this.declare(of, own)
      : own;
  }

  private declare(of: Cel, definition: Cel): Cel {
    const base = suggestedName(of);
    let name = base;
    for (let count = 2; this.reserved.has(name) || this.written.some((each) => each.name === name); count++)
      name = `${base}${count}`;
    this.add(name, print(definition, sharedInLoop));
    const variable = defined(name, definition);
    this.byId.set(of.id, variable);
    return variable;
  }
}

/** The largest parts that occur twice, and are worth a name. */
function repeatedIn(whole: Cel, isKnown: (id: number) => boolean = () => false): Map<number, Cel> {
  const [seen, repeated] = [new Set<number>(), new Map<number, Cel>()];
  const visit = (part: Cel): void => {
    if (isKnown(part.id)) return;
    const size = part.op !== "literal" ? part.size : part.label ? LEAST_REPEATED : part.name.length / 8;
    const isNameable =
      part.free.every(isKnown) &&
      part.op !== "select" &&
      part.op !== "map" &&
      part.name !== "type" &&
      size >= (part.shape.kinds === BOOL ? 3 * LEAST_REPEATED : LEAST_REPEATED);
    if (isNameable && seen.has(part.id)) repeated.set(part.id, part);
    else part.args.forEach(visit);
    seen.add(part.id);
  };
  visit(whole);
  return repeated;
}

/** A part that reads a loop's item cannot be a variable of the policy. Its name is not lazy, so the body must need it. */
const sharedInLoop: Shared = (body, isKnown) =>
  [...repeatedIn(body, isKnown).values()]
    .filter((part) => part.free.length > 0 && part.name !== "orValue" && part.name !== "+" && needs(body, part))
    .sort((a, b) => a.size - b.size)
    .map((part) => [part, suggestedName(part)]);
