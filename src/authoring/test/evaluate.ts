import type { PolicyFacts } from "../../engine/facts.ts";
import { qualifiedName } from "../../engine/facts.ts";
import { reportedStatus } from "../../engine/report-fields.ts";
import type { Operation } from "../../engine/request.ts";
import type { RuleResult } from "../../engine/result.ts";
import type { Document, Manifest } from "../../manifests/documents.ts";
import { OfflineEvaluator, type OfflineOutcome } from "../../offline/evaluator.ts";
import { type JsonObject, stringAt } from "../../values/json.ts";
import { matchesWildcard } from "../../values/wildcard.ts";
import { differences } from "./compare.ts";
import type { Expectation, Suite } from "./suite.ts";

/** One line of a test's output. */
export interface Row {
  readonly source: Document;
  readonly policy: string;
  readonly rule: string;
  readonly resource: string;
  /** `unanswered`: no rule gave a result to compare with. */
  readonly outcome: "pass" | "fail" | "unanswered";
  readonly reason: string;
  readonly message: string;
  readonly diff?: readonly string[];
  readonly result?: RuleResult;
}

export interface Selection {
  readonly policy: string;
  readonly rule: string;
  readonly resource: string;
}

export interface Judged {
  readonly manifest: Manifest;
  readonly outcome: OfflineOutcome;
  readonly title: string;
}

/** A resource that an expectation can name: one that was submitted, or the target of a mutation. */
interface Subject {
  readonly object: JsonObject;
  readonly title: string;
  readonly outcome: OfflineOutcome;
  readonly results: readonly RuleResult[];
}

/** Judges a suite's resources once for each operation that its expectations name. */
export class SuiteRun {
  private readonly evaluator: OfflineEvaluator;
  private readonly judged = new Map<Operation | undefined, readonly Judged[]>();

  constructor(readonly suite: Suite) {
    this.evaluator = new OfflineEvaluator(suite.surroundings);
  }

  async judgements(operation?: Operation): Promise<readonly Judged[]> {
    const known = this.judged.get(operation);
    if (known) return known;
    const { resources, payloads } = this.suite;
    const judged: Judged[] = [];
    for (const manifest of [...resources, ...payloads]) {
      const isPayload = payloads.includes(manifest);
      const outcome = await this.evaluator.evaluate(manifest.value, { operation, omitsFields: true, isPayload });
      judged.push({ manifest, outcome, title: titleOf(outcome.submitted, manifest.file) });
    }
    this.judged.set(operation, judged);
    return judged;
  }
}

export function titleOf(object: JsonObject, file = ""): string {
  if (!object.kind) return file;
  return [
    object.apiVersion,
    object.kind,
    stringAt(object, "metadata", "namespace") ?? "",
    stringAt(object, "metadata", "name") ?? "",
  ].join("/");
}

function isNamed({ object, title }: Subject, written: string): boolean {
  if (title.endsWith(written) && (title.length === written.length || title.at(-written.length - 1) === "/"))
    return true;
  const name = stringAt(object, "metadata", "name");
  if (written === name) return true;
  // Tests often put a cluster-scoped resource in `default`, as Kyverno's CLI once did.
  return written.startsWith("default/") && written === `default/${name}` && !stringAt(object, "metadata", "namespace");
}

function isAbout({ policy, policyKinds }: Expectation, facts: PolicyFacts, suite: Suite): boolean {
  const isNamedSo = (each: PolicyFacts): boolean =>
    policy === each.name || policy === qualifiedName(each) || policy === `default/${each.name}`;
  const isFlagged = (each: PolicyFacts): boolean =>
    policyKinds.length === 0
      ? each.dialect === "legacy"
      : policyKinds.some((kind) => each.policyKind.family.replace(/^Cluster/, "") === kind);
  // The flags are often missing or wrong, so they only tell apart policies of one name.
  return (
    isNamedSo(facts) &&
    (isFlagged(facts) || !suite.loaded.policies.some((other) => isNamedSo(other.facts) && isFlagged(other.facts)))
  );
}

function answers({ rule }: Expectation, result: RuleResult): boolean {
  if (!rule || !result.rule || result.policy.dialect === "cel") return true;
  return [rule, `autogen-${rule}`.slice(0, 63), `autogen-cronjob-${rule}`.slice(0, 63)].includes(result.rule);
}

function subjectsOf(judged: readonly Judged[], isWanted: (result: RuleResult) => boolean): Subject[] {
  const subjects: Subject[] = [];
  for (const { outcome, title } of judged) {
    const results = outcome.results.filter(isWanted);
    subjects.push({ object: outcome.submitted, title, outcome, results });
    for (const result of results) {
      const object = result.target?.object;
      if (object) subjects.push({ object, title: titleOf(object), outcome, results: [result] });
    }
  }
  return subjects;
}

/** The object as the result's policy left it. */
function outcomeOf(result: RuleResult, { outcome }: Subject): JsonObject {
  if (result.target) return result.patched ?? result.target.object;
  const { results, submitted } = outcome;
  const last = results.findLastIndex(({ policy, type }) => policy === result.policy && type === result.type);
  return results.slice(0, last + 1).findLast(({ patched, target }) => patched && !target)?.patched ?? submitted;
}

/** For each object that the result made, its diff, or undefined where the expected file does not hold it. */
function objectDiffs(
  { patched, generated }: Expectation,
  result: RuleResult,
  subject: Subject,
): (string[] | undefined)[] {
  if (generated && result.type === "generate" && result.status === "pass") {
    const made = result.generated ?? [];
    return made.length > 0
      ? made.map(({ object }) => differences(object, generated, true))
      : [["-(nothing was generated)"]];
  }
  return patched && result.status !== "error" && result.type !== "generate"
    ? [differences(outcomeOf(result, subject), patched, false)]
    : [];
}

function compare(
  expectation: Expectation,
  result: RuleResult,
  subject: Subject,
): Pick<Row, "outcome" | "reason"> & Partial<Row> {
  const diffs = objectDiffs(expectation, result, subject);
  const diff = diffs.flatMap((lines) => lines ?? []);
  const isUnlisted = diffs.includes(undefined);
  const actual = reportedStatus(result);
  // With an expected object, `fail` says that the outcome is not that object.
  if (expectation.status === "fail" && (diff.length > 0 || isUnlisted)) return { outcome: "pass", reason: "Ok" };
  if (diff.length > 0) return { outcome: "fail", reason: "Resource diff", diff };
  if (actual !== expectation.status && result.status !== expectation.status)
    return { outcome: "fail", reason: `Want ${expectation.status}, got ${actual}` };
  // Kyverno compares nothing in that case, and suites in use rely on it.
  if (isUnlisted && actual === "pass")
    return {
      outcome: "unanswered",
      reason: "Not compared",
      message: "the expected file has no object of the outcome's kind and name",
    };
  return { outcome: "pass", reason: "Ok" };
}

export async function evaluateExpectation(
  run: SuiteRun,
  expectation: Expectation,
  selection: Selection,
): Promise<Row[]> {
  const { source, policy, rule, kind, resources } = expectation;
  if (!matchesWildcard(selection.policy, policy) || (rule && !matchesWildcard(selection.rule, rule))) return [];
  const policies = run.suite.loaded.policies
    .map(({ facts }) => facts)
    .filter((facts) => isAbout(expectation, facts, run.suite));
  const subjects = subjectsOf(
    await run.judgements(expectation.operation),
    (result) => policies.includes(result.policy) && answers(expectation, result),
  );
  const ownKind = kind.split("/").at(-1);
  const ofKind = (list: Subject[]): Subject[] => {
    const narrowed = list.filter(({ object }) => object.kind === ownKind);
    return narrowed.length > 0 ? narrowed : list;
  };
  const row = (resource: string, rest: Pick<Row, "outcome" | "reason"> & Partial<Row>): Row => ({
    source,
    policy,
    rule,
    resource,
    message: "",
    ...rest,
  });
  const unanswered = (resource: string, message: string): Row =>
    row(resource, { outcome: "unanswered", reason: "Excluded", message });
  const rowsOf = (name: string, named: readonly Subject[]): Row[] => {
    if (policies.length === 0)
      return [row(name, { outcome: "fail", reason: "Not found", message: `the test loads no policy named ${policy}` })];
    if (named.length === 0) return [unanswered(name, "the test loads no resource of this name")];
    const seen = new Set<RuleResult>();
    const rows: Row[] = [];
    for (const subject of named) {
      for (const result of subject.results) {
        if (seen.has(result)) continue;
        seen.add(result);
        rows.push(
          row(result.target ? titleOf(result.target.object) : subject.title, {
            rule: rule || result.rule,
            message: result.message,
            result,
            ...compare(expectation, result, subject),
          }),
        );
      }
    }
    return rows.length > 0
      ? rows
      : [
          unanswered(
            name === "*" ? name : (named[0]?.title ?? name),
            `no rule of the policy${rule && ` named ${rule}`} applies to the resource`,
          ),
        ];
  };
  const isSelected = (name: string): boolean =>
    matchesWildcard(selection.resource, name) || matchesWildcard(selection.resource, name.split("/").at(-1) ?? "");
  if (resources.length === 0) {
    const selected = subjects.filter(({ title }) => isSelected(title));
    return selected.length > 0 ? rowsOf("*", ofKind(selected)) : [];
  }
  return resources
    .filter(isSelected)
    .flatMap((name) => rowsOf(name, ofKind(subjects.filter((subject) => isNamed(subject, name)))));
}
