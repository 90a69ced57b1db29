import { withValueAt } from "../../../engine/cel/autogen.ts";
import { podTemplatePath } from "../../../engine/legacy/pod-controllers.ts";
import type { Request } from "../../../engine/request.ts";
import type { World } from "../../../evaluate/world.ts";
import { LookupFailed } from "../../../lang/host.ts";
import { OfflineStore } from "../../../lookups/offline/store.ts";
import { OfflineWorld } from "../../../lookups/offline/world.ts";
import { formatApiVersion } from "../../../values/api-version.ts";
import { lazy } from "../../../values/bounded-cache.ts";
import {
  isArray,
  isObject,
  type Json,
  type JsonObject,
  objectAt,
  objectsAt,
  stringsAt,
  withoutField,
} from "../../../values/json.ts";
import { nameOf, namespaceOf } from "../../../values/objects.ts";
import { ABSENT, type Field } from "../cel/shape.ts";
import type { Lookups } from "../expressions/lookups.ts";
import type { ConvertedRule } from "../policy.ts";
import type { Source } from "../rules/draft.ts";
import { isConnection, type Type } from "../types.ts";
import { inventSignature } from "./images.ts";
import { Inventor, instancesOf, SAMPLE_NAME } from "./values.ts";

/** A request, and a cluster around it. */
export interface Trial {
  readonly request: Request;
  readonly world: World;
}

const RANDOM_TRIALS = 30;
/** Of the values that no comparison suggests, and of all values in a controller's template, this share is tried. */
const SHARE_OF_OTHERS = 0.12;

function withMetadata(object: JsonObject, more: JsonObject): JsonObject {
  return { ...object, metadata: { ...objectAt(object, "metadata"), ...more } };
}

/** The API server stores no null, and no optional list that is empty. */
function asStored(value: Json): Json {
  if (isArray(value)) return value.map(asStored);
  if (!isObject(value)) return value;
  const kept = Object.entries(value).filter(
    ([key, member]) => member !== null && !(isArray(member) && member.length === 0 && key !== "containers"),
  );
  return Object.fromEntries(kept.map(([key, member]) => [key, asStored(member)]));
}

function inventWorld(lookups: Lookups, request: Request, inventor: Inventor): World {
  const objects = [...lookups.fetched.values()].flatMap(({ type, root, names, namespaces, labels }) => {
    const crd = {
      kind: "CustomResourceDefinition",
      spec: {
        group: type.served.group,
        names: { kind: type.kind, plural: type.resource },
        scope: type.namespaced === false ? "Cluster" : "Namespaced",
      },
    };
    const places = type.namespaced === false ? [""] : [...new Set([...namespaces, request.namespace || request.name])];
    const own = [...new Set([...names, request.name, request.namespace, SAMPLE_NAME, "a"])]
      .filter(Boolean)
      .flatMap((name) =>
        places
          .filter(() => inventor.random() < (names.has(name) ? 0.95 : 0.7))
          .map((namespace) => {
            const made = { ...inventor.object(root), apiVersion: formatApiVersion(type.served), kind: type.kind };
            const selected =
              Object.keys(labels).length > 0 && inventor.random() < 0.6
                ? { labels: { ...objectAt(made, "metadata", "labels"), ...labels } }
                : undefined;
            return withMetadata(made, { name, ...(namespace && { namespace }), ...selected });
          }),
      );
    return [crd, ...own];
  });
  const [image, isImageFound] = [inventor.object(lookups.imageData), inventor.random() < 0.95];
  const salt = Math.floor(inventor.random() * 1000);
  const globals = new Map([...lookups.globals].map(([key, root]) => [key, inventor.value(root)]));
  return new OfflineWorld(
    new OfflineStore(() => objects),
    {},
    {
      answer(lookup) {
        if (lookup.type === "signature") return inventSignature(lookup.query, salt);
        const found =
          lookup.type === "globalContext"
            ? globals.get(`${lookup.name} ${lookup.projection}`)
            : lookup.type === "imageData" && isImageFound
              ? image
              : undefined;
        if (found === undefined)
          throw new LookupFailed("nothing is there", lookup.type === "globalContext" ? "notFound" : "failed");
        return found;
      },
    },
  );
}

function inventObject({ setting, policy }: Source, type: Type, inventor: Inventor): JsonObject {
  const root = setting.roots.get(type);
  const path = setting.controllers.includes(type) ? podTemplatePath(type.kind) : undefined;
  const own = root ? inventor.object(root) : {};
  const whole = path && setting.template ? withValueAt(own, path, inventor.object(setting.template)) : own;
  const object = { ...whole, apiVersion: formatApiVersion(type.sent), kind: type.sent.kind };
  // A rule that looks into its object's namespace is about a namespaced kind.
  const looksAround = [...setting.lookups.fetched.values()].some((each) => each.type.kind !== "Namespace");
  if (type.namespaced === undefined && looksAround && !namespaceOf(object))
    return withMetadata(object, { namespace: SAMPLE_NAME });
  const confined = policy.kind === "Policy" || policy.kind === "CleanupPolicy" ? namespaceOf(policy) : "";
  return confined && type.namespaced !== false && !isConnection(type) && inventor.random() < 0.9
    ? withMetadata(object, { namespace: confined })
    : object;
}

function inventTrial(source: Source, type: Type, turn: number, inventor: Inventor): Trial {
  const { lookups } = source.setting;
  const [asked = "CREATE", gaps] = [source.operations[turn % source.operations.length], inventor.gaps];
  // A rule may name a connection beside other kinds, but none is ever updated or deleted.
  const wanted = isConnection(type) && asked !== "CREATE" ? "CONNECT" : asked;
  const object = inventObject(source, type, inventor);
  const [name, namespace] = isConnection(type) ? [SAMPLE_NAME, SAMPLE_NAME] : [nameOf(object), namespaceOf(object)];
  const other = withMetadata(wanted === "UPDATE" ? inventObject(source, type, inventor) : object, {
    name: name || SAMPLE_NAME,
    ...(namespace && { namespace }),
  });
  const earlier =
    inventor.random() < 0.3
      ? object
      : namespace
        ? other
        : { ...other, metadata: withoutField(objectAt(other, "metadata") ?? {}, "namespace") };
  // An object with such a gap is never stored, so it is never updated.
  const operation = wanted === "UPDATE" && inventor.gaps > gaps ? "CREATE" : wanted;
  const someone = (): string =>
    inventor.pick([...[...lookups.requesters].flatMap(instancesOf), SAMPLE_NAME, "system:serviceaccount:a:b"]) ?? "";
  // A rule on Pods also sees the ephemeral containers that are added to one.
  const isDebugged = type.kind === "Pod" && !type.subResource && operation === "UPDATE" && inventor.random() < 0.3;
  const subResource = isDebugged ? "ephemeralcontainers" : type.subResource === "*" ? "status" : type.subResource;
  const request: Request = {
    origin: "admission",
    isPooled: true,
    wire: { uid: SAMPLE_NAME, name, namespace },
    operation,
    kind: type.sent,
    resource: { ...type.served, resource: type.kind === "*" ? "samples" : type.resource },
    subResource,
    parentKind: subResource && type.kind !== "*" ? type.kind : undefined,
    ...{ name, namespace },
    object: operation === "DELETE" ? null : object,
    oldObject: operation === "DELETE" ? object : operation === "UPDATE" ? (objectAt(asStored(earlier)) ?? null) : null,
    requester: { userInfo: { username: someone(), groups: [someone()] }, roles: [], clusterRoles: [] },
  };
  const home = namespace ? withMetadata(inventor.object(lookups.namespace.root), { name: namespace }) : undefined;
  const world = lazy(() => inventWorld(lookups, request, inventor));
  return {
    request: { ...request, namespaceObject: home },
    world: { answer: (lookup, signal) => world().answer(lookup, signal) },
  };
}

/** Requests made from what a rule reads: each field in turn at each of its candidates, and then all at random. */
export function* trialsFor({ source, policies }: ConvertedRule): Generator<Trial> {
  // A field is varied on an operation that the policy acts on. The random requests cover the others.
  const live = stringsAt(objectsAt(policies[0], "spec", "matchConstraints", "resourceRules")[0], "operations");
  const turns = source.operations.flatMap((operation, turn) =>
    live.includes(operation) || live.includes("*") ? [turn] : [],
  );
  const { types, roots, template, controllers, lookups } = source.setting;
  const inventor = new Inventor(source.rule.verifyImages !== undefined);
  const described: [Field, readonly Type[]][] = [
    ...types.flatMap((type): [Field, Type[]][] =>
      controllers.includes(type) ? [] : [[roots.get(type) ?? lookups.imageData, [type]]],
    ),
    ...(template ? [[template, controllers] as [Field, readonly Type[]]] : []),
    ...[...[...lookups.fetched.values()].map(({ root }) => root), lookups.imageData].map(
      (root): [Field, readonly Type[]] => [root, types],
    ),
  ];
  for (const root of roots.values()) inventor.ways(root);
  const forced = described.flatMap(([root, owners]) =>
    inventor.ways(root).flatMap((way) => {
      const field = way.at(-1) ?? root;
      const isIdentity = way.length === 1 && /^(apiVersion|kind)$/.test(field.name);
      return isIdentity
        ? []
        : inventor
            .candidates(field)
            .all.filter((value) => value !== undefined || field.kinds & ABSENT)
            .map((value) => ({ way, value, owners }));
    }),
  );
  for (const { owners, ...choice } of forced) {
    const type = inventor.pick(owners);
    const isBare = choice.value === undefined || typeof choice.value === "object" || choice.value === "";
    inventor.prepare(inventor.pick([0.05, 0.3]) ?? 0, choice);
    const isNeeded =
      isBare || choice.way.some((field) => inventor.candidates(field).boundaries.includes(choice.value ?? null));
    if (type && ((isNeeded && owners !== controllers) || inventor.random() < SHARE_OF_OTHERS))
      yield inventTrial(source, type, inventor.pick([turns[0], ...turns]) ?? 0, inventor);
  }
  for (let turn = 0; turn < RANDOM_TRIALS; turn++) {
    const type = inventor.pick(types);
    inventor.prepare(inventor.pick([0.02, 0.15, 0.5]) ?? 0);
    if (type) yield inventTrial(source, type, turn, inventor);
  }
}
