import { PolicyTimer } from "../../cluster/metrics/results.ts";
import { patiently } from "../../cluster/patience.ts";
import { PolicyCache } from "../../cluster/policy-cache.ts";
import { publishable } from "../../cluster/publishable.ts";
import { recordResultEvents } from "../../cluster/result-events.ts";
import type { PolicyFacts } from "../../engine/facts.ts";
import { qualifiedName } from "../../engine/facts.ts";
import type { Family } from "../../engine/kinds.ts";
import { LOADED_KINDS } from "../../engine/kinds.ts";
import { PolicySet } from "../../engine/policy-set.ts";
import { reportedStatus } from "../../engine/report-fields.ts";
import type { Request } from "../../engine/request.ts";
import type { RuleResult } from "../../engine/result.ts";
import { entryOf } from "../../evaluate/report-entry.ts";
import { checkStored } from "../../evaluate/stored.ts";
import { isAllowed } from "../../kube/access.ts";
import { LABELS } from "../../names.ts";
import type { ApiResource } from "../../values/api-version.ts";
import type { JsonObject } from "../../values/json.ts";
import { labelOf, nameOf, namespaceOf } from "../../values/objects.ts";
import type { ReportsDeps } from "./deps.ts";
import { scannedId, shortHash } from "./digests.ts";
import { type Findings, NO_FINDINGS } from "./plan.ts";
import { Rulebook } from "./rulebook.ts";
import type { ReportSettings } from "./settings.ts";

type Deps = Pick<
  ReportsDeps,
  "client" | "log" | "signal" | "informers" | "policies" | "config" | "evaluator" | "events" | "results"
>;

export interface Assessment extends Findings {
  readonly results: readonly RuleResult[];
  readonly request?: Request;
}

/** The policies that a scan is limited to. */
export class PolicySubset {
  readonly ids: ReadonlySet<string>;

  /** Each as a report names it: `name`, or `namespace/name`. */
  constructor(readonly names: ReadonlySet<string>) {
    this.ids = new Set([...names].map(scannedId));
  }
}

/** Evaluates the current policies on stored objects. */
export class Assessor {
  private current?: { readonly own: PolicySet; readonly kubernetes: PolicySet; readonly rulebook: Rulebook };

  /** Resolves once the cluster's own admission policies are loaded too. */
  static async start(deps: Deps, settings: ReportSettings): Promise<Assessor> {
    const isOn: Partial<Record<Family, boolean>> = {
      ValidatingAdmissionPolicy: settings.validatingAdmissionPolicyReports,
      MutatingAdmissionPolicy: settings.mutatingAdmissionPolicyReports,
    };
    const wanted = LOADED_KINDS.filter(
      (kind) => kind.category !== "exception" && isOn[kind.category === "binding" ? kind.binds : kind.family],
    );
    const permitted = await Promise.all(
      wanted.map(({ group, resource }) =>
        patiently(deps, "cannot ask what the role may watch", () =>
          isAllowed(deps.client, { verb: "watch", group, resource }),
        ),
      ),
    );
    if (permitted.includes(false))
      deps.log.warn("no reports for the cluster's own admission policies: watching them is not permitted");
    const kubernetes = new PolicyCache(deps, permitted.includes(false) ? [] : wanted, []);
    await deps.informers.synced();
    return new Assessor(deps, settings, kubernetes);
  }

  private constructor(
    private readonly deps: Deps,
    private readonly settings: ReportSettings,
    readonly kubernetesPolicies: PolicyCache,
  ) {}

  get rulebook(): Rulebook {
    const own = this.deps.policies.snapshot;
    const kubernetes = this.kubernetesPolicies.snapshot;
    if (this.current?.own !== own || this.current.kubernetes !== kubernetes) {
      const optedIn = kubernetes.policies.filter(
        ({ facts }) => labelOf(facts.document, LABELS.reportsEnabled) === "true",
      );
      const notOptedOut = own.policies.filter(
        ({ facts }) => labelOf(facts.document, LABELS.reportsDisabled) !== "true",
      );
      const all = new PolicySet([...notOptedOut, ...optedIn], own.exceptions);
      this.current = {
        own,
        kubernetes,
        rulebook: new Rulebook(all, this.settings.enableReporting, this.settings.backgroundScan),
      };
    }
    return this.current.rulebook;
  }

  isFiltered(type: ApiResource, namespace: string, name: string): boolean {
    return !this.settings.skipResourceFilters && this.deps.config.current.isFiltered(type, "", namespace, name);
  }

  async assess(type: ApiResource, object: JsonObject, subset?: PolicySubset): Promise<Assessment> {
    if (this.isFiltered(type, namespaceOf(object), nameOf(object)))
      return { ...NO_FINDINGS, filtered: true, results: [] };
    const { deps, rulebook } = this;
    const request = await deps.evaluator.requestFor(type, object);
    const session = deps.evaluator.session();
    const isAsked = (policy: PolicyFacts): boolean => !subset || subset.names.has(qualifiedName(policy));
    const timer = new PolicyTimer();
    const found = await checkStored(session, rulebook.scanned, request, (policy) => {
      if (!isAsked(policy)) return false;
      return timer.begin(policy);
    });
    timer.end();
    deps.results.record(request, found, timer);
    const results = publishable(request, found).filter(
      (result) => rulebook.reports(result.type) && this.settings.allowedResults.includes(reportedStatus(result)),
    );
    const digests = new Map<string, string>();
    for (const result of results) {
      const id = scannedId(qualifiedName(result.policy));
      const { policy, rule, status, message, properties, exceptions, binding = "" } = result;
      const extras = properties || exceptions ? JSON.stringify([properties, exceptions]) : "";
      digests.set(
        id,
        status.charAt(0) +
          shortHash(`${digests.get(id) ?? rulebook.labelOf(policy)} ${rule} ${binding} ${extras} ${message}`).slice(-8),
      );
    }
    return {
      request,
      results,
      digests,
      covered: subset?.ids,
      entries: () => results.map((result) => entryOf(result, "background scan")),
    };
  }

  /** Records Events for the results that a report has just gained. */
  announce({ request, results }: Assessment, isNew: (policyId: string) => boolean): void {
    if (!request) return;
    const { scanned } = this.rulebook;
    recordResultEvents(this.deps.events, {
      request,
      results: results.filter(({ policy }) => isNew(scannedId(qualifiedName(policy)))),
      blocked: false,
      source: "kyverno-scan",
      policies: scanned,
    });
  }
}
