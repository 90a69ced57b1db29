import { field, type JsonObject, objectAt, objectsAt, stringAt, stringsAt } from "../../values/json.ts";
import { compileLabelSelector, type LabelTest, labelsOf, SelectorError } from "../../values/label-selector.ts";
import { compileWildcard, hasWildcard, matchesWildcard } from "../../values/wildcard.ts";
import { type Request, type Requester, subjectOf } from "../request.ts";
import type { Site } from "../site.ts";
import { compileKindSelectors, parseKindSelector } from "./kinds.ts";

export type RequestTest = (request: Request) => boolean;

/** One field of a filter, such as `kinds` or `subjects`. */
export interface Clause {
  readonly site: Site;
  readonly holds: RequestTest;
}

function anyOf(patterns: readonly string[]): (text: string) => boolean {
  const tests = patterns.map(compileWildcard);
  return (text) => tests.some((test) => test(text));
}

function hasEntry(map: JsonObject | undefined, key: string, value: string): boolean {
  return Object.keys(map ?? {}).some(
    (name) => matchesWildcard(key, name) && matchesWildcard(value, String(field(map, name))),
  );
}

/** A label selector whose `matchLabels` may hold wildcards. */
export function compileWildcardSelector(selector: JsonObject, site: Site): LabelTest {
  const entries = Object.entries(objectAt(selector, "matchLabels") ?? {}).map(
    ([key, value]) => [key, String(value)] as const,
  );
  const wild = entries.filter(([key, value]) => hasWildcard(key) || hasWildcard(value));
  try {
    const exact = compileLabelSelector({
      ...selector,
      matchLabels: Object.fromEntries(entries.filter((entry) => !wild.includes(entry))),
    });
    return (labels) => exact(labels) && wild.every(([key, value]) => hasEntry(labels, key, value));
  } catch (error) {
    if (!(error instanceof SelectorError)) throw error;
    site.error("invalid", error.message);
    return () => false;
  }
}

function isNamespace(request: Request): boolean {
  return request.kind.kind === "Namespace" && request.kind.group === "";
}

function nameOf(request: Request): string {
  const metadata = field(subjectOf(request), "metadata");
  return stringAt(metadata, "name") || stringAt(metadata, "generateName") || request.name;
}

function resourceClauses(resources: JsonObject, site: Site): Clause[] {
  const clauses: Clause[] = [];
  const add = (name: string, holds: RequestTest): void => {
    clauses.push({ site: site.at(name), holds });
  };

  const kinds = stringsAt(resources, "kinds").flatMap((text, index) => {
    const selector = parseKindSelector(text);
    if (!selector)
      site
        .at("kinds", index)
        .error("invalid", `"${text}" is not a kind`, "write Kind, group/version/Kind or Kind/subresource");
    return selector ?? [];
  });
  if (kinds.length > 0) add("kinds", compileKindSelectors(kinds));

  const operations = stringsAt(resources, "operations");
  if (operations.length > 0) add("operations", (request) => operations.includes(request.operation));

  for (const [key, patterns] of [
    ["name", [stringAt(resources, "name") ?? ""].filter(Boolean)],
    ["names", stringsAt(resources, "names")],
  ] as const) {
    const named = anyOf(patterns);
    if (patterns.length > 0) add(key, (request) => named(nameOf(request)));
  }

  const namespaces = stringsAt(resources, "namespaces");
  const inNamespace = anyOf(namespaces);
  if (namespaces.length > 0)
    add("namespaces", (request) => inNamespace(isNamespace(request) ? nameOf(request) : request.namespace));

  const annotations = Object.entries(objectAt(resources, "annotations") ?? {});
  if (annotations.length > 0) {
    add("annotations", (request) =>
      annotations.every(([key, value]) =>
        hasEntry(objectAt(subjectOf(request), "metadata", "annotations"), key, String(value)),
      ),
    );
  }

  const selector = objectAt(resources, "selector");
  if (selector) {
    const selects = compileWildcardSelector(selector, site.at("selector"));
    add("selector", (request) => selects(labelsOf(subjectOf(request))));
  }

  const namespaceSelector = objectAt(resources, "namespaceSelector");
  if (namespaceSelector) {
    const selects = compileWildcardSelector(namespaceSelector, site.at("namespaceSelector"));
    site.traits.add("readsNamespace");
    add("namespaceSelector", (request) => !isNamespace(request) && selects(labelsOf(request.namespaceObject)));
  }
  return clauses;
}

function compileSubject(subject: JsonObject, site: Site): (userInfo: JsonObject) => boolean {
  const name = stringAt(subject, "name") ?? "";
  if (subject.kind === "Group")
    return (userInfo) => stringsAt(userInfo, "groups").some((group) => matchesWildcard(name, group));
  const namespace = stringAt(subject, "namespace");
  if (subject.kind !== "User" && subject.kind !== "ServiceAccount") {
    site.at("kind").error("invalid", `unsupported subject kind "${subject.kind}"`, "use User, Group or ServiceAccount");
  } else if (subject.kind === "ServiceAccount" && !namespace)
    site.error("invalid", `service account ${name} needs a namespace`);
  const isUser = compileWildcard(subject.kind === "User" ? name : `system:serviceaccount:${namespace}:${name}`);
  return (userInfo) => isUser(stringAt(userInfo, "username") ?? "");
}

/** `whenUnknown` is what a clause on the requester gives where nobody asked. */
function requesterClauses(filter: JsonObject, site: Site, whenUnknown: boolean): Clause[] {
  const clauses: Clause[] = [];
  const add = (name: string, holds: (requester: Requester) => boolean): void => {
    clauses.push({ site: site.at(name), holds: ({ requester }) => (requester ? holds(requester) : whenUnknown) });
  };
  for (const key of ["roles", "clusterRoles"] as const) {
    const wanted = stringsAt(filter, key);
    // Unlike users and groups, roles are compared exactly.
    const isWanted = (role: string): boolean => wanted.includes(role);
    if (wanted.length > 0) add(key, (requester) => requester[key].some(isWanted));
  }
  const subjects = objectsAt(filter, "subjects").map((subject, index) =>
    compileSubject(subject, site.at("subjects", index)),
  );
  if (subjects.length > 0) add("subjects", ({ userInfo }) => subjects.some((isSubject) => isSubject(userInfo)));
  return clauses;
}

export function namesRequester(filter: JsonObject): boolean {
  return (
    stringsAt(filter, "roles").length +
      stringsAt(filter, "clusterRoles").length +
      objectsAt(filter, "subjects").length >
    0
  );
}

/** Whether a filter asks only for kinds and operations. */
export function namesOnlySorts(filter: JsonObject): boolean {
  const keys = Object.keys(objectAt(filter, "resources") ?? {});
  return !namesRequester(filter) && keys.every((key) => key === "kinds" || key === "operations");
}

/** The clauses of one filter, all of which must hold. */
export function compileFilter(filter: JsonObject, site: Site, whenUnknown: boolean): Clause[] {
  return [
    ...resourceClauses(objectAt(filter, "resources") ?? {}, site.at("resources")),
    ...requesterClauses(filter, site, whenUnknown),
  ];
}
