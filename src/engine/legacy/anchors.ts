import { memoize } from "../../values/bounded-cache.ts";
import { isArray, isObject, type Json } from "../../values/json.ts";

export type Anchor = "condition" | "global" | "equality" | "existence" | "negation" | "add";

const ANCHORS: Readonly<Record<string, Anchor>> = {
  "": "condition",
  "<": "global",
  "=": "equality",
  "^": "existence",
  X: "negation",
  "+": "add",
};

interface Key {
  readonly anchor?: Anchor;
  readonly key: string;
}

/** A pattern's key, such as `=(hostPath)`. */
export function parseKey(written: string): Key {
  if (!written.includes("(")) return { key: written };
  return parseMarkedKey(written);
}

const parseMarkedKey = memoize((written): Key => {
  const [, mark, key] = /^([<=^X+]?)\((.+)\)$/.exec(written.trim()) ?? [];
  return mark === undefined || key === undefined ? { key: written } : { anchor: ANCHORS[mark], key };
});

export function holdsAnchor(pattern: Json, anchors: readonly Anchor[]): boolean {
  if (isArray(pattern)) return pattern.some((item) => holdsAnchor(item, anchors));
  if (!isObject(pattern)) return false;
  for (const key of Object.keys(pattern)) {
    const { anchor } = parseKey(key);
    if ((anchor && anchors.includes(anchor)) || holdsAnchor(pattern[key] ?? null, anchors)) return true;
  }
  return false;
}
