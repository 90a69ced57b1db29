import type { NodeRecord } from "../../cluster/image-history.ts";
import { isConflict, isNotFound } from "../../kube/errors.ts";
import type { Informer } from "../../kube/informer.ts";
import { CONFIG_MAPS, PODS } from "../../kube/resources.ts";
import { forEachConcurrently } from "../../support/concurrently.ts";
import { sleep } from "../../support/timer.ts";
import { messageOf } from "../../values/errors.ts";
import { type JsonObject, jsonEquals, numberAt, objectAt, stringAt } from "../../values/json.ts";
import { labelsOf } from "../../values/label-selector.ts";
import { nameOf } from "../../values/objects.ts";
import type { ImagesConfig } from "./config.ts";
import type { NodeImagesDeps } from "./deps.ts";
import { Findings } from "./findings.ts";
import { exclusionsIn, InputError } from "./inputs.ts";
import { type Counts, describeOutcome, exclusionsFile, exclusionsOf, nodesIn, noRoom, writeJobStatus } from "./jobs.ts";
import { JOB_FILES, POD_TEMPLATES } from "./names.ts";
import { hasEnded, type NodeRun } from "./node-run.ts";
import { type Asked, type Progress, planProgress, type Terms } from "./plan.ts";
import { podFor } from "./pod-template.ts";
import { assignmentFor, planSharedProgress } from "./scan-plan.ts";
import { loadVerdicts, saveVerdicts, type VerdictBook } from "./verdicts.ts";

type Deps = Pick<NodeImagesDeps, "client" | "names" | "log" | "events">;

export interface Standing {
  readonly progress: Progress;
  readonly counts: Counts;
  readonly runs: readonly NodeRun[];
  readonly message: string;
}

/** What users have written by now, which may have changed since the job started. */
export interface Wishes {
  readonly configMaps: readonly JsonObject[];
  readonly config?: ImagesConfig;
}

const RETRY_REFUSED_MS = 5_000;

/** Sees one running job through: creates its Pods at a bounded rate, and ends those that have failed. */
export class Supervisor {
  private readonly launches = { survey: new Map<string, Asked>(), main: new Map<string, Asked>() };
  private surveys = new Map<string, NodeRun>();
  private readonly findings: Findings;
  /** By name. Kubernetes collects ended Pods past a threshold, which a large job can reach. */
  private readonly ended = new Map<string, NodeRun>();
  private template?: JsonObject;
  private book?: VerdictBook;

  constructor(
    private readonly deps: Deps,
    private readonly caches: { readonly pods: Informer; readonly nodes: Informer },
    readonly jobName: string,
    private readonly podsPerSecond: number,
  ) {
    this.findings = new Findings(deps, ({ node, isSurvey }, { candidates = [] }, verdicts) => {
      if (isSurvey) return this.book?.touch(candidates);
      // A node has a say only on the images that it said it holds.
      const held = new Set(this.candidatesOn(node));
      this.book?.add(node, new Map([...verdicts].filter(([id]) => held.has(id))));
    });
  }

  /** Takes the job one step on, and says where it stands. */
  async advance(job: JsonObject, terms: Terms, { configMaps, config }: Wishes, signal: AbortSignal): Promise<Standing> {
    const { client, names } = this.deps;
    const inputs = configMaps.find((configMap) => nameOf(configMap) === this.jobName);
    this.template ??= await client.find(POD_TEMPLATES, names.namespace, this.jobName);
    const runs = this.runs();
    const planned = nodesIn(inputs);
    const veto = config?.dryRun && terms.dryRun === false ? "the run was stopped, since dryRun was set" : undefined;
    let obstacle =
      inputs && this.template
        ? await this.passOnExclusions(inputs, configMaps, veto)
        : "the job's ConfigMap or PodTemplate was deleted";
    if (terms.sharing) this.book ??= await loadVerdicts(this.deps, terms.sharing.key);
    await this.readFindings(runs);
    let { nodes, progress } = this.plan(terms, planned ?? [], runs, config);
    if (!planned) obstacle ??= `the job's ${JOB_FILES.nodes} is not a list of node names`;
    if (obstacle) progress = { ...progress, phase: "Failed", toLaunch: [] };

    const total = (numberAt(job, "status", "desired") ?? 0) + (numberAt(job, "status", "skipped") ?? 0);
    const desired = nodes.length - progress.full.size;
    const failed = obstacle ? desired - progress.succeeded : progress.failures.size;
    const counts = { desired, succeeded: progress.succeeded, failed, skipped: total - desired };
    await this.end(
      runs.filter((run) => !hasEnded(run) && !run.isEnding && (obstacle || progress.failures.has(run.node))),
    );
    const status = { ...objectAt(job, "status"), ...counts };
    if (progress.phase === "Running" && !jsonEquals(job.status, status)) await writeJobStatus(this.deps, job, status);
    const launchMs = await this.launch(progress.toLaunch, terms, signal);
    const waitMs = runs.some((run) => this.findings.isUnread(run)) ? 0 : Math.min(progress.waitMs, launchMs);
    return { progress: { ...progress, waitMs }, counts, runs, message: obstacle ?? describeOutcome(counts, progress) };
  }

  /** Until the job is cleared away its Pods hold its verdicts, so once at its end is enough. */
  async saveVerdicts(): Promise<void> {
    if (this.book) await saveVerdicts(this.deps, this.book);
  }

  nodeRecords({ runs, progress: { failures, full } }: Standing): NodeRecord[] {
    const told = new Map(runs.filter(({ isSurvey }) => !isSurvey).map((run) => [run.node, this.findings.of(run)]));
    return [...new Set([...told.keys(), ...failures.keys(), ...full.keys()])].sort().flatMap((node) => {
      const { images = [], problem: gap } = told.get(node) ?? {};
      const reason = full.get(node);
      const problem = failures.get(node) ?? (reason === undefined ? gap : noRoom(reason));
      return problem || images.length > 0 ? [{ node, problem, images }] : [];
    });
  }

  private async readFindings(runs: readonly NodeRun[]): Promise<void> {
    const { findings } = this;
    this.surveys = new Map(runs.filter(({ isSurvey }) => isSurvey).map((run) => [run.node, run]));
    // A node's survey is read before its verdicts are.
    await findings.read(runs.filter(({ isSurvey }) => isSurvey));
    const awaitsSurvey = (node: string): boolean => {
      const survey = this.surveys.get(node);
      return survey !== undefined && findings.isUnread(survey);
    };
    await findings.read(runs.filter(({ isSurvey, node }) => !isSurvey && !awaitsSurvey(node)));
  }

  /** Gives the nodes that still count, and their progress. */
  private plan(
    terms: Terms,
    planned: readonly string[],
    runs: readonly NodeRun[],
    config: ImagesConfig | undefined,
  ): { nodes: readonly string[]; progress: Progress } {
    const { findings, book, launches } = this;
    const nowMs = Date.now();
    // A Pod counts as running until what it tells has been read.
    const seen = runs.map((run) =>
      findings.isUnread(run) ? { ...run, phase: "Running", failure: "", foundNoRoom: false, createdMs: nowMs } : run,
    );
    const byNode = (isSurvey: boolean): Map<string, NodeRun> =>
      new Map(seen.filter((run) => run.isSurvey === isSurvey).map((run) => [run.node, run]));
    const mains = byNode(false);
    const nodes = planned.filter((name) => {
      const node = this.caches.nodes.get("", name);
      // A node that was scaled away is no failure.
      if (!node) return mains.get(name)?.phase === "Succeeded";
      // One may wait hours for its turn, and opt out meanwhile.
      return mains.has(name) || launches.main.has(name) || (config?.isEligible(labelsOf(node)) ?? true);
    });
    const observed = { terms, nodes, runs: mains, launches: launches.main, nowMs };
    const surveys = { runs: byNode(true), launches: launches.survey, candidatesOn: this.candidatesOn };
    return { nodes, progress: book ? planSharedProgress(observed, surveys, book) : planProgress(observed) };
  }

  private runs(): NodeRun[] {
    const present = (this.caches.pods.list() as unknown as NodeRun[]).filter((run) => run.job === this.jobName);
    for (const run of present) if (hasEnded(run)) this.ended.set(run.metadata.name, run);
    return [...this.ended.values(), ...present.filter((run) => !this.ended.has(run.metadata.name))];
  }

  private readonly candidatesOn = (node: string): readonly string[] | undefined =>
    this.findings.of(this.surveys.get(node))?.candidates;

  /** A long scan must heed an exclusion that is added meanwhile. Says why the job must stop, if it must. */
  private async passOnExclusions(
    inputs: JsonObject,
    configMaps: readonly JsonObject[],
    veto: string | undefined,
  ): Promise<string | undefined> {
    const { client, names } = this.deps;
    let present: readonly string[] = [];
    let obstacle = veto;
    try {
      present = exclusionsIn(configMaps);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      obstacle = error.message;
    }
    // None is taken back: a list is gone for a moment while someone deletes it, creates it and labels it.
    const data = exclusionsFile(obstacle ? ["*"] : [...new Set([...exclusionsOf(inputs), ...present])]);
    if (stringAt(inputs, "data", JOB_FILES.exclusions) !== data[JOB_FILES.exclusions])
      await client.patch(CONFIG_MAPS, names.namespace, this.jobName, { data });
    return obstacle;
  }

  /** A deadline in the past has the kubelet stop every container, a custom scanner included, and keeps their logs. */
  private end(runs: readonly NodeRun[]): Promise<void> {
    return forEachConcurrently(runs, 4, ({ metadata }) =>
      this.deps.client
        .patch(PODS, metadata.namespace, metadata.name, { spec: { activeDeadlineSeconds: 1 } })
        .catch((error: unknown) => {
          if (!isNotFound(error)) throw error;
        }),
    );
  }

  /** Creates one second's worth of Pods, and gives the time until more should be. */
  private async launch(nodes: readonly string[], { sharing }: Terms, signal: AbortSignal): Promise<number> {
    const { template, book, podsPerSecond } = this;
    if (nodes.length === 0 || !template) return Number.POSITIVE_INFINITY;
    const isSurvey = (node: string): boolean => sharing !== undefined && this.surveys.get(node)?.phase !== "Succeeded";
    const launchesOf = (node: string): Map<string, Asked> => this.launches[isSurvey(node) ? "survey" : "main"];
    const untried = nodes.filter((node) => !launchesOf(node).has(node));
    // Those that were refused take turns, since each try moves a node to the end of its map.
    const waiting = new Set(nodes);
    const refused = Object.values(this.launches).flatMap((launches) =>
      [...launches.keys()].filter((node) => waiting.has(node) && launchesOf(node) === launches),
    );
    const pace = sleep(1000, signal);
    await forEachConcurrently([...untried, ...refused].slice(0, podsPerSecond), 4, async (node) => {
      const assignment = isSurvey(node)
        ? { isSurvey: true }
        : book && sharing && assignmentFor({ node, candidates: this.candidatesOn(node) }, book, sharing.database);
      const pod = podFor(template, node, assignment);
      const refusal = await this.deps.client.create(PODS, pod, { signal }).then(
        () => undefined,
        (error: unknown) => (isConflict(error) ? undefined : messageOf(error)),
      );
      const launches = launchesOf(node);
      const first = launches.get(node);
      if (!refusal) this.deps.log.debug({ job: this.jobName, node, pod: nameOf(pod) }, "created a node's Pod");
      else if (!first) this.deps.log.warn({ job: this.jobName, node, error: refusal }, "cannot create a node's Pod");
      launches.delete(node);
      launches.set(node, { atMs: (refusal && first?.atMs) || Date.now(), refusal });
    });
    await pace;
    return untried.length > 0 || nodes.some((node) => !launchesOf(node).get(node)?.refusal) ? 0 : RETRY_REFUSED_MS;
  }
}
