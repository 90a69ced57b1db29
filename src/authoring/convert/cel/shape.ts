import type { Schema } from "../../../schemas/schema.ts";
import { isArray, isObject, type Json } from "../../../values/json.ts";
import { hasWildcard } from "../../../values/wildcard.ts";

/** A set of the kinds of value below, one bit each. */
export type Kinds = number;

export const ABSENT = 1;
export const NULL = 2;
export const BOOL = 4;
export const INT = 8;
export const FLOAT = 16;
/** Text that cannot hold a wildcard, such as a name. */
export const WORD = 32;
export const TEXT = 64;
export const LIST = 128;
export const MAP = 256;

export const NIL: Kinds = ABSENT | NULL;
export const NUMBER: Kinds = INT | FLOAT;
export const STRING: Kinds = WORD | TEXT;
export const SCALAR: Kinds = BOOL | NUMBER | STRING;
export const ANY: Kinds = NIL | SCALAR | LIST | MAP;

const BY_TYPE: Readonly<Record<string, Kinds>> = {
  object: MAP,
  array: LIST,
  string: STRING,
  integer: INT,
  number: NUMBER,
  boolean: BOOL,
};
const BY_FORMAT: Readonly<Record<string, Kinds>> = { quantity: WORD | NUMBER, "int-or-string": WORD | INT };

const CONTAINER = "(containers|initContainers|ephemeralContainers)/\\*";
/** What the API server refuses a built-in object without. */
const REQUIRED = new RegExp(
  `^(Pod|PodSpec|Deployment|DaemonSet|StatefulSet|ReplicaSet|ReplicationController|Job|CronJob|Ingress|Service|PersistentVolumeClaim|PersistentVolume)/spec$|/${CONTAINER}/(name|image)$|/(volumes|env|volumeMounts)/\\*/name$|/volumeMounts/\\*/mountPath$|^Binding/target(/name)?$`,
);
/** A file may lack these, though it would hardly give them as null. */
const NEVER_NULL = /\/spec\/(containers|template|jobTemplate)$|\/(template|jobTemplate)\/spec$/;
/** What the API server validates as a name or a label, which leaves no room for a wildcard. */
const NAMES =
  /^[^/]+\/(kind|apiVersion)$|\/metadata\/(name|namespace|uid|resourceVersion)$|\/(labels|matchLabels|nodeSelector)\/[^/]+$|\/(containers|initContainers|ephemeralContainers|volumes|volumeMounts)\/\*\/name$|^Binding\/target\/name$|\/(secretKeyRef|secretRef|configMapRef|ownerReferences\/\*)\/name$|\/secretName$|\/spec\/(serviceAccountName|priorityClassName|nodeName)$/;
/** Nor do these, which it checks against a list or a grammar. */
const CHOICES = /\/(seccompProfile|appArmorProfile)\/type$|\/sysctls\/\*\/name$|\/spec\/(runtime|ingress)ClassName$/;

/** A place in an object. Children are made when the policy reads them, so the tree also says what to vary in a check. */
export class Field {
  readonly children = new Map<string, Field>();
  /** The values that the policy compares it with. */
  readonly compared = new Set<Json>();
  /** The keys that the policy looks for in it. */
  readonly sought = new Set<string>();
  kinds: Kinds;

  constructor(
    /** Starts with the kind, and has `*` for any item or key. */
    readonly path: string,
    readonly schema: Schema | undefined,
  ) {
    const own = BY_FORMAT[schema?.format ?? ""] ?? BY_TYPE[schema?.type ?? ""] ?? ANY;
    const isName =
      schema && (NAMES.test(path) || CHOICES.test(path)) && !/^(Cluster)?Role(Binding)?\/metadata\/name$/.test(path);
    this.kinds =
      (isName ? own & ~TEXT : own) |
      (schema && REQUIRED.test(path) ? 0 : schema && NEVER_NULL.test(path) ? ABSENT : NIL);
  }

  get name(): string {
    return this.path.split("/").findLast((step) => step !== "*") ?? "";
  }

  child(key: string): Field {
    let child = this.children.get(key);
    if (!child) {
      const isItem = key === "*" && this.schema?.type === "array";
      child = new Field(
        `${this.path}/${key.replaceAll("/", "~")}`,
        isItem ? this.schema?.items : this.schema?.field(key),
      );
      if (isItem && child.schema) child.kinds &= ~NIL;
      this.children.set(key, child);
    }
    return child;
  }

  /** Narrows what it may be, where more is known than its schema says. */
  always(kinds: Kinds): this {
    this.kinds = kinds;
    return this;
  }
}

/** What an expression may give. */
export interface Shape {
  readonly kinds: Kinds;
  /** The places that it may come from. */
  readonly fields: readonly Field[];
  /** The items or values of a list or map that the expression builds itself. */
  readonly item?: Shape;
}

export function shapeOf(kinds: Kinds, item?: Shape): Shape {
  return { kinds, fields: [], item };
}

export function shapeOfFields(fields: readonly Field[]): Shape {
  return { kinds: fields.reduce((kinds, each) => kinds | each.kinds, 0), fields };
}

export function union(shapes: readonly Shape[]): Shape {
  const items = shapes.flatMap(({ item }) => item ?? []);
  return {
    kinds: shapes.reduce((kinds, each) => kinds | each.kinds, 0),
    fields: [...new Set(shapes.flatMap(({ fields }) => fields))],
    item: items.length > 0 ? union(items) : undefined,
  };
}

export function shapeOfValue(value: Json): Shape {
  if (isArray(value)) return shapeOf(LIST, union(value.map(shapeOfValue)));
  if (isObject(value)) return shapeOf(MAP, union(Object.values(value).map(shapeOfValue)));
  if (typeof value === "string") return shapeOf(hasWildcard(value) ? TEXT : WORD);
  if (value === null) return shapeOf(NULL);
  return shapeOf(
    typeof value === "boolean" ? BOOL : typeof value === "bigint" || Number.isInteger(value) ? INT : FLOAT,
  );
}

/** Of the value at `key`, or with `*` of any item, given that the owner is the `container` that has such things. */
export function shapeWithin(owner: Shape, container: Kinds, key: string): Shape {
  const fields = owner.fields.filter(({ kinds }) => kinds & container).map((each) => each.child(key));
  const built = owner.item ?? (owner.fields.length === 0 ? shapeOf(ANY) : undefined);
  return union([shapeOfFields(fields), ...(built ? [{ ...built, kinds: built.kinds | ABSENT }] : [])]);
}

/** A missing value counts as null once it is put somewhere. */
export function asStored(shape: Shape): Shape {
  return shape.kinds & ABSENT ? { ...shape, kinds: (shape.kinds & ~ABSENT) | NULL } : shape;
}

export function itemShape(list: Shape): Shape {
  const item = shapeWithin(list, LIST, "*");
  return { ...item, kinds: item.kinds & ~ABSENT };
}
