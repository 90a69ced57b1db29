import type { Status } from "../../engine/result.ts";
import { STATUSES } from "../../evaluate/report-entry.ts";
import { type JsonObject, objectAt, objectsAt, stringAt } from "../../values/json.ts";
import { namespaceOf } from "../../values/objects.ts";
import { matchesAnyWildcard } from "../../values/wildcard.ts";
import { emptySummary, type Finding, type Summary } from "../finding.ts";

export const FILTER_KEYS = ["namespace", "policy", "kind", "result", "severity"] as const;

export interface Filters {
  readonly namespace?: readonly string[];
  readonly policy?: readonly string[];
  readonly kind?: readonly string[];
  readonly result?: readonly string[];
  readonly severity?: readonly string[];
}

export interface Row {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  readonly policy: string;
  readonly rule: string;
  readonly result: Status;
  readonly severity: string;
  readonly message: string;
  readonly source: string;
  readonly category: string;
  readonly scored: boolean;
}

/** A report's results that pass the filters. Other tools name the resource in each result rather than in `scope`. */
export function rowsOf(report: JsonObject, filters: Filters): Row[] {
  const rows = objectsAt(report, "results").flatMap((entry) => {
    const resources = objectsAt(entry, "resources");
    const text = (from: JsonObject | undefined, key: string): string => stringAt(from, key) ?? "";
    return (resources.length > 0 ? resources : [objectAt(report, "scope")]).map((resource) => ({
      apiVersion: text(resource, "apiVersion"),
      kind: text(resource, "kind"),
      namespace: text(resource, "namespace") || namespaceOf(report),
      name: text(resource, "name"),
      policy: text(entry, "policy"),
      rule: text(entry, "rule"),
      result: STATUSES.find((status) => status === entry.result) ?? "skip",
      severity: text(entry, "severity"),
      source: text(entry, "source"),
      category: text(entry, "category"),
      scored: entry.scored === true,
      message: text(entry, "message") || text(entry, "description"),
    }));
  });
  const patterns = FILTER_KEYS.flatMap((key) =>
    filters[key] ? [[key, filters[key].map((pattern) => pattern.toLowerCase())] as const] : [],
  );
  return rows.filter((row) => patterns.every(([key, wanted]) => matchesAnyWildcard(wanted, row[key].toLowerCase())));
}

/** Summary by one field, the most failures first. */
export class Tally {
  private readonly groups = new Map<string, Summary>();

  add(name: string, result: Status): void {
    const counts = this.groups.get(name) ?? emptySummary();
    counts[result]++;
    this.groups.set(name, counts);
  }

  rows(): (Summary & { readonly name: string })[] {
    return [...this.groups]
      .map(([name, counts]) => ({ name, ...counts }))
      .sort((a, b) => b.fail - a.fail || (a.name < b.name ? -1 : 1));
  }
}

/** Turns rows into findings. Output formats group by the identity of a finding's policy and resource. */
export function findingMaker(): (row: Row) => Finding {
  const policies = new Map<string, Finding["about"]>();
  let resource: Finding["resource"] = {};
  return ({ apiVersion, kind, namespace, name, policy, source, scored, category, severity, rule, result, message }) => {
    const key = JSON.stringify([policy, source, scored, category, severity]);
    const about = policies.get(key) ?? {
      policy,
      source,
      scored,
      category: category || undefined,
      severity: severity || undefined,
    };
    policies.set(key, about);
    if (resource.name !== name || resource.kind !== kind || (resource.namespace ?? "") !== namespace) {
      resource = { apiVersion, kind, namespace: namespace || undefined, name };
    }
    return { about, resource, rule, message, status: result };
  };
}
