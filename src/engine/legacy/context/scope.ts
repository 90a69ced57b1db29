import type { Host } from "../../../lang/host.ts";
import type { Variables } from "../../../lang/template/text.ts";
import {
  field,
  isObject,
  type Json,
  type JsonObject,
  objectAt,
  setField,
  stringAt,
  withField,
} from "../../../values/json.ts";
import type { EngineSettings } from "../../policy.ts";
import type { Request } from "../../request.ts";
import { imagesVariable } from "./images.ts";

/** The variables that a legacy rule sees. Each is worked out when first read. */
export abstract class Scope implements Variables {
  readonly isDeletion: boolean;

  constructor(
    readonly request: Request,
    readonly host: Host,
    readonly settings: EngineSettings,
  ) {
    this.isDeletion = request.operation === "DELETE";
  }

  abstract variable(name: string): Json | undefined;

  /** What a values file says of this name, offline. */
  abstract given(name: string): Json | undefined;

  /** The same declarations, over an object that a mutation has changed. */
  abstract over(request: Request): Scope;

  /** Tells apart the targets for which one rule runs in turn. */
  get pass(): string {
    const target = this.variable("target");
    return ["kind", "namespace", "name"]
      .map((key) => stringAt(target, key) ?? stringAt(target, "metadata", key))
      .join("/");
  }

  withElement(element: Json, index: number, elementName: string, indexName: string): Scope {
    return new ElementScope(this, element, index, elementName, indexName);
  }

  withEntry(name: string, load: ContextEntry["load"]): Scope {
    return this.withEntries([{ name, load }]);
  }

  withEntries(entries: readonly ContextEntry[]): Scope {
    return new EntriesScope(this, entries, [], entries.length);
  }
}

export interface ContextEntry {
  readonly name: string;
  /** It sees what was declared before, the earlier value of its own name included, and later entries that are loaded. */
  readonly load: (before: Scope) => Json | undefined;
}

class ElementScope extends Scope {
  constructor(
    private readonly parent: Scope,
    private readonly element: Json,
    private readonly index: number,
    private readonly elementName: string,
    private readonly indexName: string,
  ) {
    super(parent.request, parent.host, parent.settings);
  }

  variable(name: string): Json | undefined {
    if (name === "element" || name === this.elementName) return this.element;
    return name === "elementIndex" || name === this.indexName ? this.index : this.parent.variable(name);
  }

  given(name: string): Json | undefined {
    return this.parent.given(name);
  }

  over(request: Request): Scope {
    return new ElementScope(this.parent.over(request), this.element, this.index, this.elementName, this.indexName);
  }
}

class EntriesScope extends Scope {
  constructor(
    private readonly parent: Scope,
    private readonly entries: readonly ContextEntry[],
    /** By the entry's index. */
    private readonly loaded: ({ readonly value: Json | undefined } | undefined)[],
    /** How many entries may be loaded from here: for an entry, those before it. */
    private readonly visible: number,
  ) {
    super(parent.request, parent.host, parent.settings);
  }

  variable(name: string): Json | undefined {
    const { parent, entries, loaded } = this;
    for (let at = this.visible - 1; at >= 0; at--) {
      const entry = entries[at];
      if (entry?.name !== name) continue;
      const known = loaded[at] ?? { value: entry.load(new EntriesScope(parent, entries, loaded, at)) };
      loaded[at] = known;
      return known.value;
    }
    const outer = parent.variable(name);
    return outer === undefined ? loaded.findLast((each, at) => each && entries[at]?.name === name)?.value : outer;
  }

  given(name: string): Json | undefined {
    return this.parent.given(name);
  }

  over(request: Request): Scope {
    return new EntriesScope(this.parent.over(request), this.entries, [...this.loaded], this.visible);
  }
}

/** What a rule adds to the built-in variables. */
export interface RuleIdentity {
  readonly policy: string;
  readonly rule: string;
  readonly imageExtractors?: JsonObject;
}

export class RequestScope extends Scope {
  private requestValue: Json | undefined;
  private images: Json | undefined;

  constructor(
    request: Request,
    host: Host,
    settings: EngineSettings,
    private readonly identity: RuleIdentity,
  ) {
    super(request, host, settings);
  }

  variable(name: string): Json | undefined {
    if (name !== "request") return this.withGiven(name, this.builtIn(name));
    this.requestValue ??= this.withGiven(name, requestVariable(this.request));
    return this.requestValue;
  }

  given(name: string): Json | undefined {
    return this.withGiven(name, undefined);
  }

  over(request: Request): Scope {
    return new RequestScope(request, this.host, this.settings, this.identity);
  }

  private builtIn(name: string): Json | undefined {
    if (name === "images") {
      this.images ??= imagesVariable(this.request, this.identity.imageExtractors, this);
      return this.images;
    }
    if (name !== "serviceAccountName" && name !== "serviceAccountNamespace") return undefined;
    const username = stringAt(this.request.requester?.userInfo, "username") ?? "";
    return /^system:serviceaccount:([^:]*):([^:]*)/.exec(username)?.[name === "serviceAccountName" ? 2 : 1] ?? "";
  }

  private withGiven(name: string, builtIn: Json | undefined): Json | undefined {
    const given = this.request.givenVariables?.(this.identity.policy, this.identity.rule);
    let value = builtIn;
    for (const dotted in given) {
      const [root, ...path] = splitName(dotted);
      if (root === name) value = mergeAt(value, path, given[dotted] ?? null);
    }
    return value;
  }
}

/** `a."b.c"` is two steps. */
export function splitName(dotted: string): string[] {
  return (dotted.match(/"[^"]*"|[^.]+/g) ?? []).map((step) => step.replace(/^"(.*)"$/, "$1"));
}

export function mergeAt(base: Json | undefined, [step, ...rest]: readonly string[], value: Json): Json {
  if (step !== undefined) return withField(isObject(base) ? base : {}, step, mergeAt(field(base, step), rest, value));
  if (!isObject(base) || !isObject(value)) return value;
  const merged = { ...base };
  for (const [key, member] of Object.entries(value)) setField(merged, key, mergeAt(field(base, key), [], member));
  return merged;
}

/** Every rule that judges a request reads the same value, and they run one after another. */
let latest: { readonly request: Request; readonly value: JsonObject } | undefined;

function requestVariable(request: Request): JsonObject {
  if (latest?.request !== request) latest = { request, value: describeRequest(request) };
  return latest.value;
}

function describeRequest(request: Request): JsonObject {
  const { operation, name, namespace, object, oldObject, requester, wire, kind, resource, subResource } = request;
  // V8 takes ten times as long to add a key to an object that began as a spread, so the new keys come first.
  const value: Record<string, Json> = requester ? { roles: null, clusterRoles: null, ...wire } : { operation, ...wire };
  value.operation = operation;
  value.object = object;
  value.oldObject = oldObject;
  if (!wire) {
    value.kind = { ...kind };
    value.resource = { ...resource };
    value.name = name;
    value.namespace = namespace;
    if (subResource) value.subResource = subResource;
  }
  if (requester) {
    value.userInfo = objectAt(wire, "userInfo") ?? requester.userInfo;
    // Go writes an empty list as null, and messages show it.
    value.roles = requester.roles.length > 0 ? requester.roles : null;
    value.clusterRoles = requester.clusterRoles.length > 0 ? requester.clusterRoles : null;
  }
  return value;
}
