import type { FieldPath } from "../../values/field-path.ts";
import { type JsonObject, objectsAt, stringsAt } from "../../values/json.ts";
import type { Selector } from "../facts.ts";
import { OPERATIONS } from "../request.ts";
import type { Site } from "../site.ts";
import { type Clause, compileFilter, type RequestTest } from "./filter.ts";
import { parseKindSelector } from "./kinds.ts";

interface Filters {
  readonly mode: "any" | "all";
  readonly filters: readonly { readonly filter: JsonObject; readonly path: FieldPath }[];
}

/** The filters of a `match` or `exclude` block, in whichever of its three forms it is written. */
export function filtersOf(block: JsonObject | undefined): Filters {
  for (const mode of ["any", "all"] as const) {
    const filters = objectsAt(block, mode).map((filter, index) => ({ filter, path: [mode, index] }));
    if (filters.length > 0) return { mode, filters };
  }
  return { mode: "all", filters: block ? [{ filter: block, path: [] }] : [] };
}

export function kindsOf(block: JsonObject | undefined): string[] {
  return filtersOf(block).filters.flatMap(({ filter }) => stringsAt(filter, "resources", "kinds"));
}

function traced({ site, holds }: Clause): RequestTest {
  if (!site.tracer) return holds;
  return (request) => {
    const held = holds(request);
    site.trace(
      "match",
      site.path.slice(site.path.findLastIndex((step) => step === "match" || step === "exclude")).join("."),
      held,
    );
    return held;
  };
}

function combine(tests: readonly RequestTest[], mode: "any" | "all"): RequestTest {
  const [only] = tests;
  if (tests.length === 1 && only) return only;
  if (tests.length === 0) return () => false;
  return mode === "any"
    ? (request) => tests.some((test) => test(request))
    : (request) => tests.every((test) => test(request));
}

/** An empty filter holds for nothing. `whenUnknown` is what a clause on the requester gives where nobody asked. */
export function compileBlock(block: JsonObject | undefined, site: Site, whenUnknown: boolean): RequestTest {
  const { mode, filters } = filtersOf(block);
  return combine(
    filters.map(({ filter, path }) => combine(compileFilter(filter, site.at(...path), whenUnknown).map(traced), "all")),
    mode,
  );
}

/** The `match` and `exclude` of a rule, or of a cleanup policy's spec. `namespace` confines a namespaced policy. */
export function compileMatch(owner: JsonObject, site: Site, namespace: string): RequestTest {
  const matches = compileBlock(owner.match as JsonObject | undefined, site.at("match"), true);
  const excludes = owner.exclude ? compileBlock(owner.exclude as JsonObject, site.at("exclude"), false) : undefined;
  if (!namespace && !excludes) return matches;
  return (request) => (!namespace || request.namespace === namespace) && matches(request) && !excludes?.(request);
}

/** What a `match` block can match, at most. */
export function selectorsOf(match: JsonObject | undefined): Selector[] {
  const { mode, filters } = filtersOf(match);
  const all = filters.map(({ filter }) => filter);
  return all.flatMap((filter) => {
    const together = mode === "all" ? [filter, ...all] : [filter];
    const first = (key: string): string[] | undefined =>
      together.map((each) => stringsAt(each, "resources", key)).find((list) => list.length > 0);
    const named = first("operations");
    const operations = named && OPERATIONS.filter((operation) => named.includes(operation));
    const kinds = first("kinds") ? stringsAt(filter, "resources", "kinds") : ["*"];
    const namespaces = first("namespaces");
    return kinds.flatMap((kind) => parseKindSelector(kind) ?? []).map((kind) => ({ operations, namespaces, ...kind }));
  });
}
