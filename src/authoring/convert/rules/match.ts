import { autogenRules } from "../../../engine/legacy/autogen.ts";
import { POD_CONTROLLERS } from "../../../engine/legacy/pod-controllers.ts";
import { filtersOf, selectorsOf } from "../../../engine/match/block.ts";
import { type KindSelector, parseKindSelector } from "../../../engine/match/kinds.ts";
import type { Operation } from "../../../engine/request.ts";
import { parseApiVersion } from "../../../values/api-version.ts";
import { type JsonObject, objectAt, objectsAt, stringAt, stringsAt } from "../../../values/json.ts";
import { hasWildcard } from "../../../values/wildcard.ts";
import { byKind, exists, keysOf } from "../cel/loops.ts";
import { MAP, NIL, NULL, STRING, shapeOf, shapeOfFields, WORD } from "../cel/shape.ts";
import {
  among,
  and,
  type Cel,
  choose,
  equal,
  FALSE,
  has,
  is,
  literal,
  logic,
  member,
  named,
  not,
  noteCompared,
  or,
  path,
  TRUE,
} from "../cel/tree.ts";
import { decline, within } from "../declined.ts";
import { matchesGlob } from "../expressions/text.ts";
import { GROUPS, REQUEST_KIND, type Subject, USERNAME } from "../subject.ts";
import { type Catalog, isConnection, type Type } from "../types.ts";

/** The kinds that a rule judges, with the controllers that autogen adds. */
export function typesOf(
  policy: JsonObject,
  rule: JsonObject,
  catalog: Catalog,
): { types: Type[]; controllers: Type[] } {
  const selectors = selectorsOf(objectAt(rule, "match")).map(({ group, version, kind = "*", subResource }) => ({
    group,
    version,
    kind,
    subResource,
  }));
  const own = [...new Map(selectors.map((each) => [JSON.stringify(each), each])).values()].map((each) =>
    catalog.bySelector(each),
  );
  const index = objectsAt(policy, "spec", "rules").indexOf(rule);
  const added = autogenRules(policy).flatMap(({ from, controllers }) => (from === index ? controllers : []));
  if (added.length > 0 && own.some(({ kind, subResource }) => kind !== "Pod" || subResource))
    decline("a rule on Pods and on other kinds cannot be converted with autogen", "give Pods a rule of their own");
  const controllers = added.map((kind) => {
    const apiVersion =
      POD_CONTROLLERS.get(kind) ?? decline(`autogen for ${kind} cannot be converted`, "write a rule for that kind");
    const { group, version } = parseApiVersion(apiVersion);
    return catalog.bySelector({ group, version: group ? "*" : version, kind, subResource: "" });
  });
  return { types: [...own, ...controllers], controllers };
}

export function resourceRules(types: readonly Type[], operations: readonly Operation[]): JsonObject[] {
  const rules = new Map<
    string,
    { apiGroups: string[]; apiVersions: string[]; operations: readonly string[]; resources: string[] }
  >();
  for (const { group, version, resource, subResource } of types) {
    const rule = rules.get(`${group} ${version}`) ?? {
      apiGroups: [group],
      apiVersions: [version],
      operations,
      resources: [],
    };
    // A legacy rule on Pods also sees the ephemeral containers that are added to one.
    const isPod =
      (resource === "pods" || resource === "*") &&
      (group === "" || group === "*") &&
      !subResource &&
      operations.includes("UPDATE");
    rule.resources = [
      ...new Set([
        ...rule.resources,
        subResource ? `${resource}/${subResource}` : resource,
        ...(isPod ? ["pods/ephemeralcontainers"] : []),
      ]),
    ];
    rules.set(`${group} ${version}`, rule);
  }
  return [...rules.values()];
}

const PARTS = ["kind", "group", "version", "subResource"] as const;

/** Whether the first names the ephemeral containers that the second, by naming Pods, covers too. */
function isEphemeralOf(ephemeral: KindSelector, whole: KindSelector): boolean {
  const mayBePods = [ephemeral, whole].every(({ kind }) => kind === "Pod" || kind === "*");
  return mayBePods && ephemeral.subResource === "ephemeralcontainers" && !whole.subResource;
}

/** The old object is judged as a creation, and nothing is created through a subresource. */
function forCreation(selector: KindSelector): KindSelector[] {
  return selector.subResource === "" || selector.subResource === "*" ? [{ ...selector, subResource: "*" }] : [];
}

function kindTest(selector: KindSelector, { types }: Subject): Cel {
  if (PARTS.some((part) => selector[part] !== "*" && hasWildcard(selector[part])))
    decline("a wildcard within the name of a kind cannot be converted", "list the kinds");
  const overlapping = types.filter((type) =>
    PARTS.every(
      (part) =>
        [selector[part], type[part]].includes("*") ||
        selector[part] === type[part] ||
        (part === "subResource" && (isEphemeralOf(selector, type) || isEphemeralOf(type, selector))),
    ),
  );
  const [first] = overlapping;
  if (!first) return FALSE;
  // A subresource's request has the kind of the object that is sent, so it goes by the resource.
  const byResource = types.some(({ subResource }) => subResource) && first.kind !== "*";
  const reads = {
    kind: byResource
      ? equal(named("request.resource.resource", shapeOf(WORD)), literal(first.resource))
      : equal(REQUEST_KIND, literal(selector.kind)),
    group: equal(named("request.resource.group", shapeOf(WORD)), literal(selector.group)),
    version: equal(named("request.resource.version", shapeOf(WORD)), literal(selector.version)),
    subResource: among(
      named("request.?subResource.orValue('')", shapeOf(WORD)),
      literal([
        selector.subResource,
        ...(["Pod", "*"].includes(selector.kind) && !selector.subResource ? ["ephemeralcontainers"] : []),
      ]),
    ),
  };
  const rivals = (part: (typeof PARTS)[number]): readonly Type[] =>
    part === "kind" ? types : types.filter(({ kind }) => kind === first.kind || kind === "*");
  return and(
    ...PARTS.map((part) =>
      selector[part] === "*" || rivals(part).every((type) => type[part] === selector[part]) ? TRUE : reads[part],
    ),
  );
}

export function anyGlob(patterns: readonly string[], text: Cel): Cel {
  for (const pattern of patterns) noteCompared(text, pattern);
  return or(...patterns.map((pattern) => matchesGlob(literal(pattern), text)));
}

function hasEntry(entries: Cel, key: string, value: string): Cel {
  const fits = (found: Cel): Cel =>
    byKind(found, (one, kind) =>
      kind === STRING
        ? anyGlob([value], one)
        : kind === NIL
          ? and(has(found), matchesGlob(literal(value), literal("null")))
          : FALSE,
    );
  if (!hasWildcard(key)) return fits(member(entries, key));
  return and(
    is(entries, MAP),
    exists(keysOf(entries), (name) => and(matchesGlob(literal(key), name), fits(member(entries, name)))),
  );
}

function selects(selector: JsonObject, labels: Cel): Cel {
  const expressions = objectsAt(selector, "matchExpressions").map((each) => {
    const [label, operator] = [member(labels, String(each.key)), String(each.operator)];
    for (const value of stringsAt(each, "values")) noteCompared(label, value);
    const found = operator.endsWith("In") ? among(label, literal(stringsAt(each, "values"))) : has(label);
    return operator.includes("Not") ? not(found) : found;
  });
  return and(
    ...Object.entries(objectAt(selector, "matchLabels") ?? {}).map(([key, value]) =>
      hasEntry(labels, key, String(value)),
    ),
    ...expressions,
  );
}

function nameOf(subject: Subject): Cel {
  if (subject.types.some(isConnection)) return named("request.name", shapeOf(WORD));
  const [name, prefix] = [path(subject.object, "metadata", "name"), path(subject.object, "metadata", "generateName")];
  return choose(has(name), name, choose(is(prefix, STRING), prefix, literal("")));
}

const NAMESPACE_KIND: KindSelector = { group: "", version: "*", kind: "Namespace", subResource: "*" };

export function inNamespaces(owner: JsonObject, subject: Subject, namespace: Cel = subject.namespace): Cel {
  const [patterns, selector] = [stringsAt(owner, "namespaces"), objectAt(owner, "namespaceSelector")];
  for (const pattern of patterns) noteCompared(path(subject.object, "metadata", "namespace"), pattern);
  const { root } = subject.lookups.namespace;
  const labels = path(
    named("dyn(namespaceObject)", { ...shapeOfFields([root]), kinds: MAP | NULL }),
    "metadata",
    "labels",
  );
  return and(patterns.length > 0 ? anyGlob(patterns, namespace) : TRUE, selector ? selects(selector, labels) : TRUE);
}

export interface MatchOptions {
  /** What a clause on the requester gives where nobody asked. */
  readonly whenUnknown: boolean;
  /** For the old object, whose maker is not known. */
  readonly byNobody?: boolean;
  /** In a rule, though not in an exception, Pods stand for their controllers too. */
  readonly followsAutogen: boolean;
  /** The policy's `matchConstraints` already has this selector. */
  readonly nativeSelector?: JsonObject;
}

function requesterTest(filter: JsonObject, subject: Subject, { whenUnknown, byNobody }: MatchOptions): Cel {
  for (const key of ["roles", "clusterRoles"])
    if (stringsAt(filter, key).length > 0)
      within([key], () => decline(`CEL policies cannot match on ${key}`, "name the groups or users under subjects"));
  const tests = objectsAt(filter, "subjects").map(({ kind, name, namespace }) => {
    const pattern = kind === "ServiceAccount" ? `system:serviceaccount:${namespace}:${name}` : String(name ?? "");
    subject.lookups.requesters.add(pattern);
    return kind === "Group"
      ? exists(byNobody ? literal([]) : GROUPS, (group) => anyGlob([pattern], group))
      : anyGlob([pattern], byNobody ? literal("") : USERNAME);
  });
  if (tests.length === 0) return TRUE;
  const isUnknown = byNobody ? FALSE : equal(USERNAME, literal(""));
  const matchesNobody = objectsAt(filter, "subjects").some(
    ({ kind, name }) => kind === "User" && /^\**$/.test(String(name)),
  );
  return whenUnknown ? or(isUnknown, ...tests) : and(matchesNobody ? not(isUnknown) : TRUE, or(...tests));
}

function filterTest(filter: JsonObject, subject: Subject, options: MatchOptions): Cel {
  const resources = objectAt(filter, "resources") ?? {};
  const written = stringsAt(resources, "kinds").flatMap((text) => parseKindSelector(text) ?? []);
  const kinds = options.byNobody ? written.flatMap(forCreation) : written;
  const coversAll =
    options.followsAutogen &&
    subject.controllers.length > 0 &&
    written.some(({ kind, subResource }) => kind === "Pod" && !subResource);
  const coversEach = subject.types.every((type) =>
    kinds.some((selector) => PARTS.every((part) => selector[part] === "*" || selector[part] === type[part])),
  );
  const [operations, selector] = [stringsAt(resources, "operations"), objectAt(resources, "selector")];
  const isNamespace = kindTest(NAMESPACE_KIND, subject);
  const { namespaceSelector: _native, ...withoutSelector } = resources;
  const metadata = member(subject.object, "metadata");
  const clauses = [
    ...(written.length > 0
      ? [coversAll || coversEach ? TRUE : or(...kinds.map((each) => kindTest(each, subject)))]
      : []),
    ...(operations.length > 0 ? [subject.is(...operations)] : []),
    ...[[stringAt(resources, "name") ?? ""].filter(Boolean), stringsAt(resources, "names")].flatMap((names) =>
      names.length > 0 ? [anyGlob(names, nameOf(subject))] : [],
    ),
    ...(resources.namespaceSelector ? [not(isNamespace)] : []),
    ...(resources.namespaceSelector || stringsAt(resources, "namespaces").length > 0
      ? [
          inNamespaces(
            options.nativeSelector ? withoutSelector : resources,
            subject,
            choose(isNamespace, nameOf(subject), subject.namespace),
          ),
        ]
      : []),
    ...Object.entries(objectAt(resources, "annotations") ?? {}).map(([key, value]) =>
      hasEntry(member(metadata, "annotations"), key, String(value)),
    ),
    ...(selector ? [selects(selector, member(metadata, "labels"))] : []),
  ];
  const requester = requesterTest(filter, subject, options);
  return clauses.length > 0 || objectsAt(filter, "subjects").length > 0 ? and(...clauses, requester) : FALSE;
}

export function blockTest(block: JsonObject | undefined, subject: Subject, options: MatchOptions): Cel {
  const { mode, filters } = filtersOf(block);
  const tests = filters.map(({ filter, path: at }) => within(at, () => filterTest(filter, subject, options)));
  // Filters that differ only in their kinds say no more together than the resource rules do.
  const [first, ...rest] = filters.map(({ filter }) => ({
    ...filter,
    resources: { ...objectAt(filter, "resources"), kinds: ["*/*"] },
  }));
  const namesKinds = filters.every(({ filter }) => stringsAt(filter, "resources", "kinds").length > 0);
  if (
    mode === "any" &&
    options.whenUnknown &&
    !(options.byNobody && subject.types.some(({ subResource }) => subResource)) &&
    first &&
    namesKinds &&
    rest.every((each) => JSON.stringify(each) === JSON.stringify(first))
  )
    return filterTest(first, subject, options);
  return tests.length > 0 ? logic(mode === "any" ? "or" : "and", tests) : FALSE;
}

/** The selector of namespaces, where `matchConstraints` reads it as the rule does. */
export function nativeNamespaceSelector(rule: JsonObject, types: readonly Type[]): JsonObject | undefined {
  const [only, ...more] = filtersOf(objectAt(rule, "match")).filters;
  const selector = objectAt(only?.filter, "resources", "namespaceSelector");
  return selector &&
    more.length === 0 &&
    types.every(({ namespaced }) => namespaced) &&
    !hasWildcard(JSON.stringify(selector))
    ? selector
    : undefined;
}

/** What `match` and `exclude` ask of a request that the resource rules let through. */
export function matchTest(rule: JsonObject, subject: Subject, byNobody = false): Cel {
  const nativeSelector = nativeNamespaceSelector(rule, subject.types);
  if (nativeSelector) inNamespaces({ namespaceSelector: nativeSelector }, subject);
  return and(
    within(["match"], () =>
      blockTest(objectAt(rule, "match"), subject, {
        whenUnknown: true,
        followsAutogen: true,
        byNobody,
        nativeSelector,
      }),
    ),
    not(
      within(["exclude"], () =>
        blockTest(objectAt(rule, "exclude"), subject, { whenUnknown: false, followsAutogen: true, byNobody }),
      ),
    ),
  );
}
