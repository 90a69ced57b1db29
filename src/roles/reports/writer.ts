import type { Notice } from "../../cluster/reporting/notices.ts";
import type { ReportTypes } from "../../cluster/reporting/report-types.ts";
import { reportTypes } from "../../cluster/reporting/report-types.ts";
import { typeKey } from "../../cluster/stored-objects.ts";
import { hasStatus, isNamespaceTerminating, retryOnConflict } from "../../kube/errors.ts";
import { save } from "../../kube/upsert.ts";
import { LABELS } from "../../names.ts";
import type { ApiResource } from "../../values/api-version.ts";
import { type JsonObject, jsonEquals } from "../../values/json.ts";
import { type Reference, referenceTo, resourceVersionOf, uidOf } from "../../values/objects.ts";
import type { Assessment, Assessor, PolicySubset } from "./assessor.ts";
import type { ReportsDeps } from "./deps.ts";
import { formatDigests, parseDigests } from "./digests.ts";
import { isCurrent, NO_FINDINGS, planReport } from "./plan.ts";
import { contentOf, isOlder, renderReport, type Stub, stubOf } from "./report-format.ts";
import type { ReportSettings } from "./settings.ts";

type Deps = Pick<ReportsDeps, "client" | "names" | "metrics">;

/** By the subject's uid. */
export type Stubs = Map<string, Stub>;

export type Change = "none" | "written" | "deleted";

/** Brings one report at a time in line with what was found, and writes only if that changes it. */
export class ReportWriter {
  readonly types: ReportTypes;
  readonly labelSelector: string;

  constructor(
    private readonly deps: Deps,
    readonly assessor: Assessor,
    private readonly settings: ReportSettings,
    readonly stubs: Stubs = new Map(),
  ) {
    this.types = reportTypes(settings);
    this.labelSelector = `${LABELS.managedBy}=${deps.names.installation}`;
  }

  /** Keeps the newer of what a list, a watch and our own writes say of a report. */
  remember(report: JsonObject): Stub {
    const stub = stubOf(report);
    if (!isOlder(stub.resourceVersion, this.stubs.get(stub.uid)?.resourceVersion ?? "")) this.stubs.set(stub.uid, stub);
    return stub;
  }

  /** For an object that was just judged. */
  write(object: JsonObject, assessment: Assessment): Promise<Change> {
    return this.reconcile(referenceTo(object), resourceVersionOf(object), assessment, []);
  }

  /** Adds results from another role, and leaves the scanned ones as they are. */
  async carry(type: ApiResource, object: JsonObject, notices: readonly Notice[]): Promise<void> {
    const subject = referenceTo(object);
    if (this.assessor.isFiltered(type, subject.namespace, subject.name)) return;
    await this.reconcile(subject, "", { ...NO_FINDINGS, covered: new Set(), results: [] }, notices);
  }

  /** For a report whose object no list has shown: it is gone, or new, or no policy selects its type any more. */
  async review(stub: Reference, subset?: PolicySubset): Promise<Change> {
    const { client } = this.deps;
    const served = await client.discovery.findOrConfirmGone(stub);
    const type =
      served && this.assessor.rulebook.typesIn(client.discovery.resources, subset?.names).get(typeKey(served))?.type;
    if (!type) {
      const filtered = served !== undefined && this.assessor.isFiltered(served, stub.namespace, stub.name);
      return this.reconcile(
        stub,
        "",
        { ...NO_FINDINGS, covered: filtered ? undefined : subset?.ids, filtered, results: [] },
        [],
      );
    }
    const object = await client.find(type, stub.namespace, stub.name);
    if (object && uidOf(object) === stub.uid)
      return this.write(object, await this.assessor.assess(type, object, subset));
    return this.remove(stub);
  }

  /** For an object that is gone. The garbage collector would get there too, but only for kinds that it has noticed. */
  async remove({ namespace, uid }: Reference, resourceVersion?: string): Promise<Change> {
    const deleted = await this.deps.client.delete(this.typeFor(namespace), namespace, uid, { resourceVersion });
    this.stubs.delete(uid);
    return deleted ? this.counted("deleted") : "none";
  }

  private typeFor(namespace: string): ApiResource {
    return namespace ? this.types.namespaced : this.types.cluster;
  }

  private counted(change: Change): Change {
    this.deps.metrics.counter("keelson_report_writes_total", "Reports written and deleted.").with({ change }).add();
    return change;
  }

  private async reconcile(
    subject: Reference,
    version: string,
    assessment: Assessment,
    notices: readonly Notice[],
  ): Promise<Change> {
    const stub = this.stubs.get(subject.uid);
    const digests = stub ? stub.digests : "";
    if (
      notices.length === 0 &&
      digests !== undefined &&
      isCurrent(parseDigests(digests), assessment, this.assessor.rulebook.carried)
    )
      return "none";
    let mayExist = stub !== undefined;
    try {
      return await retryOnConflict(async () => {
        const old = mayExist
          ? await this.deps.client.find(this.typeFor(subject.namespace), subject.namespace, subject.uid)
          : undefined;
        mayExist = true;
        return this.replace(subject, version, assessment, notices, old);
      });
    } catch (error) {
      // The namespace is going or gone, and its resources with it.
      if (isNamespaceTerminating(error) || (hasStatus(error, 404) && error.message.startsWith("namespaces ")))
        return "none";
      throw error;
    }
  }

  private async replace(
    subject: Reference,
    version: string,
    assessment: Assessment,
    notices: readonly Notice[],
    old: JsonObject | undefined,
  ): Promise<Change> {
    const { client, names } = this.deps;
    const before = old && stubOf(old);
    // A verdict on an older version never replaces one on a newer.
    const outdated = before !== undefined && isOlder(version, before.judgedVersion);
    const findings = outdated ? { ...NO_FINDINGS, covered: new Set<string>() } : assessment;
    const stored = contentOf(old);
    const { carried } = this.assessor.rulebook;
    const content = planReport({
      stored,
      findings,
      notices,
      carried,
      allowedResults: this.settings.allowedResults,
      nowMs: Date.now(),
    });
    if (content.entries.length === 0) {
      if (before) return this.remove(subject, before.resourceVersion);
      this.stubs.delete(subject.uid);
      return "none";
    }
    if (old && before?.digests === formatDigests(content.digests) && jsonEquals(content.entries, stored.entries)) {
      this.remember(old);
      return "none";
    }
    const type = this.typeFor(subject.namespace);
    const report = renderReport(
      type,
      names,
      subject,
      content,
      (!outdated && version) || (before?.judgedVersion ?? ""),
      old,
    );
    this.remember(await save(client, type, report, old, { metadataOnly: true }));
    if (!outdated) this.assessor.announce(assessment, (id) => stored.digests.get(id) !== content.digests.get(id));
    return this.counted("written");
  }
}
