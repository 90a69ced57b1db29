import { field, type Json, type JsonObject, objectAt, stringAt, stringsAt } from "../values/json.ts";

export type SchemaType = "object" | "array" | "string" | "integer" | "number" | "boolean" | "any";

/** Finds the node that a `$ref` names. */
export type Resolver = (reference: string) => JsonObject | undefined;

/** One place in an OpenAPI v3 schema. Children are made on first use, so recursive types cost nothing. */
export class Schema {
  /** The OpenAPI node, with any `$ref` merged in. */
  readonly node: JsonObject;
  readonly type: SchemaType;
  /** The field by which a strategic merge patch pairs this list's elements. */
  readonly patchMergeKey: string | undefined;
  /** Any of `merge`, `retainKeys` and `replace`. */
  readonly patchStrategies: readonly string[];
  /** The fields that identify an element of a `map` list. An absent one counts as `items.field(key).default`. */
  readonly listMapKeys: readonly string[];
  private readonly properties: JsonObject | undefined;
  private readonly children = new Map<Json, Schema>();
  private readonly fields = new Map<string, Schema>();

  constructor(
    node: JsonObject,
    private readonly resolve?: Resolver,
  ) {
    const reference = stringAt(node, "$ref");
    this.node = reference === undefined ? node : { ...resolve?.(reference), ...node };
    this.type = (stringAt(this.node, "type") ?? "any") as SchemaType;
    this.properties = objectAt(this.node, "properties");
    this.patchMergeKey = stringAt(this.node, "x-kubernetes-patch-merge-key");
    this.patchStrategies = stringAt(this.node, "x-kubernetes-patch-strategy")?.split(",") ?? [];
    const keys = stringsAt(this.node, "x-kubernetes-list-map-keys");
    this.listMapKeys = keys.length > 0 || this.patchMergeKey === undefined ? keys : [this.patchMergeKey];
  }

  /** A declared field of an object, or any value of a map. */
  field(name: string): Schema | undefined {
    const known = this.fields.get(name);
    if (known) return known;
    const declared = this.child(objectAt(this.properties, name));
    if (declared) this.fields.set(name, declared);
    return declared ?? this.values;
  }

  /** The declared fields. Empty for a map. */
  get fieldNames(): readonly string[] {
    return Object.keys(this.properties ?? {});
  }

  /** The elements of a list. */
  get items(): Schema | undefined {
    return this.child(objectAt(this.node, "items"));
  }

  /** The values of a map. */
  get values(): Schema | undefined {
    return this.child(objectAt(this.node, "additionalProperties"));
  }

  /** Whether fields that `field` does not know may be present. */
  get isOpen(): boolean {
    return (
      this.properties === undefined ||
      this.node["x-kubernetes-preserve-unknown-fields"] === true ||
      this.node.additionalProperties === true
    );
  }

  /** Such as `date-time`, `byte`, `quantity` or `int-or-string`. The last two have the type `any`. */
  get format(): string | undefined {
    return this.node["x-kubernetes-int-or-string"] === true ? "int-or-string" : stringAt(this.node, "format");
  }

  get default(): Json | undefined {
    return field(this.node, "default");
  }

  /** How server-side apply treats this list. With no word on it, a list follows its patch strategy. */
  get listType(): "atomic" | "set" | "map" {
    const declared = stringAt(this.node, "x-kubernetes-list-type");
    if (declared === "atomic" || declared === "set" || declared === "map") return declared;
    if (!this.patchStrategies.includes("merge")) return "atomic";
    return this.patchMergeKey === undefined ? "set" : "map";
  }

  /** Whether server-side apply replaces this object or map whole. */
  get isAtomicMap(): boolean {
    return this.node["x-kubernetes-map-type"] === "atomic";
  }

  private child(node: JsonObject | undefined): Schema | undefined {
    if (node === undefined) return undefined;
    let child = this.children.get(node);
    if (!child) {
      child = new Schema(node, this.resolve);
      this.children.set(node, child);
    }
    return child;
  }
}
