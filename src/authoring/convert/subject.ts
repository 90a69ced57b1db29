import { podTemplatePath } from "../../engine/legacy/pod-controllers.ts";
import type { Operation } from "../../engine/request.ts";
import { Schema } from "../../schemas/schema.ts";
import { substitute } from "./cel/loops.ts";
import { operationIs, operationText } from "./cel/operation.ts";
import { ABSENT, Field, LIST, MAP, NULL, STRING, shapeOf, shapeOfFields, WORD } from "./cel/shape.ts";
import { type Cel, choose, defined, equal, literal, MISSING, method, NOTHING, named, node } from "./cel/tree.ts";
import { decline } from "./declined.ts";
import { imagesOf } from "./expressions/images.ts";
import { type Found, present } from "./expressions/jmespath.ts";
import type { Lookups } from "./expressions/lookups.ts";
import type { Trouble } from "./expressions/trouble.ts";
import { LIMITS } from "./limits.ts";
import { rootField, type Type } from "./types.ts";

/** The field of `request.object` to which autogen moves a rule's reads. */
export const POD_FIELD = "__pod";

export const REQUEST_KIND: Cel = named("request.kind.kind", shapeOf(WORD));
export const USERNAME: Cel = named("request.userInfo.?username.orValue('')", shapeOf(STRING));
export const GROUPS: Cel = named("request.userInfo.?groups.orValue([])", shapeOf(LIST, shapeOf(STRING)));

function templateIn(object: Cel, steps: readonly string[]): Cel {
  return steps.reduce(
    (owner, step, depth) => node("select", depth === 0 ? "." : ".?", [owner, literal(step)], shapeOf(MAP)),
    object,
  );
}

function userInfoField(): Field {
  const text = { type: "string" };
  const schema = new Schema({
    type: "object",
    properties: { username: text, uid: text, groups: { type: "array", items: text } },
  });
  const field = new Field("userInfo", schema).always(MAP);
  for (const key of schema.fieldNames) field.child(key).kinds &= ~NULL;
  return field;
}

/** What all translations of one rule share. */
export interface Setting {
  readonly types: readonly Type[];
  /** Those of `types` that autogen added. */
  readonly controllers: readonly Type[];
  readonly roots: ReadonlyMap<Type, Field>;
  /** Describes a controller's Pod template. */
  readonly template: Field | undefined;
  readonly lookups: Lookups;
  /** What the operator should know. */
  readonly notes: Set<string>;
  readonly isMutation: boolean;
  readonly hasImageExtractors: boolean;
}

export function describeTypes(
  types: readonly Type[],
  controllers: readonly Type[],
  isMutation: boolean,
): Pick<Setting, "roots" | "template"> {
  const byKind = new Map<string, Field>();
  const roots = new Map(
    types.map((type) => {
      const key = `${type.sent.group} ${type.sent.kind}`;
      byKind.set(key, byKind.get(key) ?? rootField(type, !isMutation));
      return [type, byKind.get(key) ?? rootField(type, !isMutation)];
    }),
  );
  const pod = types.find(({ kind }) => kind === "Pod");
  const template = controllers.length > 0 ? new Field("Pod", pod?.schema).always(MAP) : undefined;
  for (const key of ["metadata", "spec"]) template?.child(key).always(MAP | ABSENT);
  return { roots, template };
}

/** How an expression names the objects of a request. */
export interface Naming {
  readonly object: string;
  readonly oldObject: string;
  /** Starts the names of its variables. */
  readonly prefix: string;
}

export const USUAL_NAMING: Naming = { object: "object", oldObject: "oldObject", prefix: "" };

/** The request that a rule judges, as CEL. */
export class Subject implements Setting {
  declare readonly types: Setting["types"];
  declare readonly controllers: Setting["controllers"];
  declare readonly roots: Setting["roots"];
  declare readonly template: Setting["template"];
  declare readonly lookups: Lookups;
  declare readonly notes: Set<string>;
  declare readonly isMutation: boolean;
  declare readonly hasImageExtractors: boolean;
  /** The new object, or on DELETE the old one. */
  readonly object: Cel;
  /** What a pattern or a patch describes: the object, or under autogen its Pod. */
  readonly described: Cel;
  private readonly oldObject: Cel;

  constructor(
    readonly setting: Setting,
    readonly operations: readonly Operation[],
    naming: Naming = USUAL_NAMING,
  ) {
    Object.assign(this, setting);
    const shape = shapeOfFields([...new Set(setting.roots.values())]);
    const [object, oldObject] = [named(naming.object, shape), named(naming.oldObject, shape)];
    const either = choose(this.is("DELETE"), oldObject, object);
    const subject = either.op === "if" ? defined("subject", either) : either;
    this.described = this.podOf(
      subject,
      naming.prefix ? `${naming.prefix}Pod` : subject.name === "oldObject" ? "oldPod" : "pod",
    );
    const withPod = (of: Cel, pod: Cel): Cel => ({ ...of, redirect: (key) => (key === POD_FIELD ? pod : undefined) });
    this.object = withPod(subject, this.described);
    this.oldObject = withPod(oldObject, this.podOf(oldObject, "oldPod"));
  }

  is(...operations: readonly string[]): Cel {
    return operationIs(this.operations, operations);
  }

  /** One value for Pods, and one for each family of controllers. */
  byFamily(of: (templatePath: readonly string[]) => Cel): Cel {
    const paths = new Map(this.controllers.map(({ kind }) => [kind === "CronJob", podTemplatePath(kind) ?? []]));
    const [cronJob, usual] = [paths.get(true), paths.get(false)];
    // In Kyverno 1.17, the variables of a mutation cannot read `request`.
    const kind = this.isMutation ? named("object.kind", shapeOf(WORD)) : REQUEST_KIND;
    const ofControllers =
      cronJob && usual ? choose(equal(kind, literal("CronJob")), of(cronJob), of(usual)) : of(cronJob ?? usual ?? []);
    return choose(equal(kind, literal("Pod")), of([]), ofControllers);
  }

  /** A controller in a file may lack its template. */
  get hasPod(): Cel {
    const test = this.byFamily((steps) =>
      steps.length === 0 ? literal(true) : method(templateIn(this.object, steps), "hasValue", []),
    );
    return this.template ? defined(`${this.described.label}Exists`, test) : test;
  }

  private podOf(object: Cel, label: string): Cel {
    if (!this.template) return object;
    const pods = [...this.roots].flatMap(([{ kind }, root]) => (kind === "Pod" ? [root] : []));
    const at = (steps: readonly string[]): Cel =>
      steps.length === 0 ? object : method(templateIn(object, steps), "orValue", [literal({})], MAP);
    return defined(label, this.byFamily(at), shapeOfFields([...new Set([...pods, this.template])]));
  }

  /** With the variable that chooses between the old and the new object written out. */
  inlined(of: Cel): Cel {
    return this.object.definition ? substitute(of, this.object, this.object.definition) : of;
  }

  get namespace(): Cel {
    const isCertain = this.types.every(({ namespaced }) => namespaced);
    return named(isCertain ? "request.namespace" : "request.?namespace.orValue('')", shapeOf(WORD));
  }

  /** `isBare` is for a query outside `{{ }}`, to which `request.object` is null on DELETE. */
  variable(name: string, isBare: boolean, trouble: Trouble): Found | undefined {
    if (name === "request")
      return present(
        named("", shapeOf(MAP), { label: "the whole of request", redirect: (key) => this.requestField(key, isBare) }),
      );
    if (name === "images") return this.images(trouble);
    if (name !== "serviceAccountName" && name !== "serviceAccountNamespace") return undefined;
    const parts = method(USERNAME, "split", [literal(":")], shapeOf(LIST, shapeOf(WORD)));
    const part = node("select", "[]", [parts, literal(name === "serviceAccountName" ? 3 : 2)], shapeOf(WORD));
    return present(choose(method(USERNAME, "matches", [literal("^system:serviceaccount:[^:]*:")]), part, literal("")));
  }

  private images(trouble: Trouble): Found {
    if (this.hasImageExtractors || this.types.some((type) => type.kind !== "Pod" && !this.controllers.includes(type)))
      decline("the variable images can be converted only in a rule on Pods", "read the containers' images directly");
    this.notes.add(LIMITS.defaultRegistry);
    return imagesOf(this.described, trouble);
  }

  private requestField(key: string, isBare: boolean): Cel {
    switch (key) {
      case "object":
        return isBare ? choose(this.is("DELETE"), NOTHING, this.object) : this.object;
      case "oldObject":
        return choose(this.is("UPDATE", "DELETE"), this.oldObject, NOTHING);
      case "operation":
        return operationText(this.operations);
      case "namespace":
        return this.namespace;
      case "name":
        if (this.isMutation && this.types.some(({ subResource }) => !subResource))
          decline(
            "request.name is missing where the API server has yet to generate the name",
            "read request.object.metadata.name",
          );
        return named("request.name", shapeOf(this.types.some(({ kind }) => /Role|\*/.test(kind)) ? STRING : WORD));
      case "userInfo":
        return named("dyn(request.userInfo)", shapeOfFields([userInfoField()]));
      case "kind":
      case "resource": {
        const redirect = (inner: string): Cel =>
          ["group", "version", key].includes(inner) ? named(`request.${key}.${inner}`, shapeOf(WORD)) : MISSING;
        return named(`dyn(request.${key})`, shapeOf(MAP), { redirect });
      }
      default:
        return decline(
          `request.${key} has no exact counterpart in CEL`,
          /roles/i.test(key) ? "CEL policies cannot see roles: test groups, or use the authorizer" : undefined,
        );
    }
  }
}
