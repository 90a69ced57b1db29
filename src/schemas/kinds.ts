import { type ApiResource, type GroupVersionKind, parseApiVersion } from "../values/api-version.ts";
import { lazy, memoize } from "../values/bounded-cache.ts";
import generated from "./kinds.generated.json";
import { OWN_KINDS } from "./own/catalog.ts";

export interface Subresource {
  readonly name: string;
  /** Of the object that is sent, such as `autoscaling/v1 Scale`. */
  readonly kind: GroupVersionKind;
}

/** What discovery would say of a built-in kind, or of one of Keelson's. */
export interface KnownKind extends ApiResource {
  readonly shortNames: readonly string[];
  readonly subresources: readonly Subresource[];
  /** The version whose schema describes it: its own, unless Kubernetes dropped that version or added it later. */
  readonly schemaApiVersion: string;
}

function parseLine(line: string): KnownKind {
  const [apiVersion = "", kind = "", resource = "", scope, shortNames = "-", ...subresources] = line.split(" ");
  return {
    ...parseApiVersion(apiVersion),
    kind,
    resource,
    namespaced: scope === "Namespaced",
    shortNames: shortNames === "-" ? [] : shortNames.split(","),
    subresources: subresources.map((text) => {
      const [name = "", sent = ""] = text.split("=");
      const colon = sent.indexOf(":");
      return {
        name,
        kind: { ...parseApiVersion(colon < 0 ? apiVersion : sent.slice(0, colon)), kind: sent.slice(colon + 1) },
      };
    }),
    schemaApiVersion: apiVersion,
  };
}

const lines = lazy(() => [
  ...generated.kinds,
  "policy/v1beta1 PodSecurityPolicy podsecuritypolicies Cluster psp",
  ...OWN_KINDS.flatMap(({ group, versions, kind, plural, scope, shortName = "-", hasStatus }) =>
    versions.map(
      (version) => `${group}/${version} ${kind} ${plural} ${scope} ${shortName}${hasStatus ? ` status=${kind}` : ""}`,
    ),
  ),
]);

/** Every version of every known kind. The core group is first, and each kind's preferred version leads. */
export const knownKinds: () => readonly KnownKind[] = lazy(() => lines().map(parseLine));

/** A short run asks about few kinds, so it reads only their lines. */
const mentioning = memoize((name) =>
  lines()
    .filter((line) => line.includes(` ${name} `))
    .map(parseLine),
);

function find(by: "kind" | "resource", apiVersion: string, name: string): KnownKind | undefined {
  const named = mentioning(name).filter((known) => known[by] === name);
  if (apiVersion === "") return named[0];
  const { group, version } = parseApiVersion(apiVersion);
  const exact = named.find((known) => known.group === group && known.version === version);
  if (exact) return exact;
  // The kinds of the old `extensions` group live on in these.
  const groups = group === "extensions" ? ["apps", "networking.k8s.io", "policy"] : [group];
  const preferred = named.find((known) => groups.includes(known.group));
  return preferred && { ...preferred, group, version };
}

/** An empty `apiVersion` means the preferred one. A known kind is found under any version of its group. */
export function findKind(apiVersion: string, kind: string): KnownKind | undefined {
  return find("kind", apiVersion, kind);
}

/** As `findKind`, by plural. */
export function findResource(apiVersion: string, resource: string): KnownKind | undefined {
  return find("resource", apiVersion, resource);
}

/** The plural that a CRD most likely gives a kind. */
export function guessPlural(kind: string): string {
  const lower = kind.toLowerCase();
  if (lower === "" || lower.endsWith("endpoints")) return lower;
  if (/(s|x|z|ch|sh)$/.test(lower)) return `${lower}es`;
  return /[^aeiou]y$/.test(lower) ? `${lower.slice(0, -1)}ies` : `${lower}s`;
}
