import type { Server } from "node:http";
import { writeRun } from "../../cluster/image-history.ts";
import { endedNow, type LastRun } from "../../cluster/last-run.ts";
import { hasStatus } from "../../kube/errors.ts";
import type { Informer } from "../../kube/informer.ts";
import { CONFIG_MAPS, NODES, PODS } from "../../kube/resources.ts";
import type { WorkQueue } from "../../kube/work-queue.ts";
import { ERASER, LABELS } from "../../names.ts";
import { serveProfiles } from "../../node-agent/profiler.ts";
import { backoffMs } from "../../support/timer.ts";
import { messageOf } from "../../values/errors.ts";
import { type JsonObject, objectAt, stringAt } from "../../values/json.ts";
import { formatTime, labelOf, nameOf, specVersionOf, uidOf } from "../../values/objects.ts";
import { DEFAULT_HISTORY_LIMIT, type ImagesConfig } from "./config.ts";
import { type DatabaseSettings, findSharing } from "./database.ts";
import type { NodeImagesDeps } from "./deps.ts";
import { assertCarriedOver, ConfigSource, exclusionsIn, InputError, imagesIn } from "./inputs.ts";
import { createJob, deleteJob, endJob, phaseOf, termsOf } from "./jobs.ts";
import { JobMetrics } from "./metrics.ts";
import { IMAGE_JOBS, IMAGE_LISTS, jobSelector } from "./names.ts";
import { networkOf } from "./network.ts";
import { nodeRunOf } from "./node-run.ts";
import { planNext, planRetry, type ScheduleState, type Sharing, type Terms, totalsOf } from "./plan.ts";
import { changeState, stateIn } from "./state.ts";
import { type Standing, Supervisor, type Wishes } from "./supervisor.ts";

export interface ImagesSettings extends DatabaseSettings {
  readonly imagePodsPerSecond: number;
  readonly eraserNamespace: string;
}

/** What one pass works from. It is read afresh, so that no lagging cache can start a second job. */
interface Snapshot extends Wishes {
  readonly imageList?: JsonObject;
  state: ScheduleState;
}

const KEY = "jobs";
/** A large cluster's Pods change in bursts. */
const DEBOUNCE_MS = 200;
const LONGEST_WAIT_MS = 600_000;
const RECHECK_MS = 15_000;
const FIRST_RETRY_MS = 500;
const LONGEST_PAUSE_MS = 60_000;

function labelsOnly(object: JsonObject): JsonObject {
  const { name = "", uid = "", resourceVersion = "", labels = {} } = objectAt(object, "metadata") ?? {};
  return { metadata: { name, uid, resourceVersion, labels } };
}

/** Starts image jobs on schedule or for the ImageList, one at a time, and clears them away. For the leader. */
export class ImagesController {
  lastRun?: LastRun;
  private readonly deps: NodeImagesDeps;
  private readonly usualLevel: string;
  private readonly queue: WorkQueue;
  private readonly pods: Informer;
  private readonly nodes: Informer;
  private readonly configs: ConfigSource;
  private readonly metrics: JobMetrics;
  private supervisor?: Supervisor;
  private profiler?: { readonly port: number; readonly server: Server };
  /** Of jobs that could not be made. Clearing each away wakes the controller, so the queue's backoff does not hold. */
  private setback?: { readonly config: ImagesConfig; readonly count: number; readonly untilMs: number };
  private readonly reported = new Set<string>();

  constructor(
    shared: NodeImagesDeps,
    private readonly settings: ImagesSettings,
    private readonly signal: AbortSignal,
  ) {
    // The configuration's `logLevel` is for this role alone.
    const deps = { ...shared, log: shared.log.child({}) };
    [this.deps, this.usualLevel] = [deps, shared.log.level];
    const { namespace } = deps.names;
    this.queue = deps.queue("images", { work: () => this.reconcile(), firstRetryMs: FIRST_RETRY_MS });
    this.configs = new ConfigSource(deps.log, (error) => this.report(error));
    this.metrics = new JobMetrics(deps);
    this.pods = deps.informers.follow(
      PODS,
      { namespace, labelSelector: jobSelector(deps.names), transform: nodeRunOf },
      signal,
    );
    this.nodes = deps.informers.follow(NODES, { metadataOnly: true, transform: labelsOnly }, signal);
  }

  async run(): Promise<void> {
    const { deps, signal } = this;
    const wake = (): void => this.queue.addAfter(KEY, DEBOUNCE_MS);
    const options = { metadataOnly: true, transform: labelsOnly };
    for (const type of [CONFIG_MAPS, IMAGE_JOBS, IMAGE_LISTS])
      deps.informers.follow(type, { ...options, namespace: deps.names.namespace }, signal).onChange(wake);
    this.pods.onChange(wake);
    this.nodes.onChange((node) => {
      if (!node) wake();
    });
    await Promise.all([this.pods.synced, this.nodes.synced]);
    this.queue.add(KEY);
    await this.queue.run(signal);
    this.profile(undefined);
  }

  private async reconcile(): Promise<void> {
    const { client, names } = this.deps;
    const [configMaps, jobs, imageLists] = await Promise.all([
      client.list(CONFIG_MAPS, { namespace: names.namespace, labelSelector: `!${LABELS.imageStore}` }),
      client.list(IMAGE_JOBS, { labelSelector: jobSelector(names) }),
      client.list(IMAGE_LISTS),
    ]);
    const snapshot: Snapshot = {
      configMaps,
      config: this.configs.read(configMaps),
      imageList: imageLists.find((list) => nameOf(list) === ERASER.imageList),
      state: stateIn(this.deps, configMaps),
    };
    const { logLevel = "info" } = snapshot.config ?? {};
    this.deps.log.level = logLevel === "info" ? this.usualLevel : logLevel;
    this.profile(snapshot.config?.profilePort);
    const misnamed = imageLists.find((list) => list !== snapshot.imageList);
    let waitMs = LONGEST_WAIT_MS;
    let isBusy = false;
    for (const job of jobs) {
      const terms = termsOf(job);
      const leftMs = Date.parse(stringAt(job, "status", "deleteAfter") ?? "") - Date.now();
      // Deleting the ImageList calls off its run.
      const isWanted = terms && (!terms.imageList || terms.imageList.startsWith(`${uidOf(snapshot.imageList)}/`));
      if (isWanted && phaseOf(job) === "Running" && !isBusy) {
        isBusy = true;
        waitMs = Math.min(waitMs, await this.supervise(job, terms, snapshot));
      } else if (leftMs > 0) waitMs = Math.min(waitMs, leftMs);
      else await deleteJob(this.deps, job);
    }
    try {
      if (!isBusy && !this.deps.config.uninstalling)
        waitMs = Math.min(
          waitMs,
          await this.startNext(snapshot).catch((error: unknown) => {
            this.lastRun = endedNow(false, messageOf(error));
            throw error;
          }),
        );
      if (misnamed)
        throw new InputError(misnamed, `it is ignored: only the ImageList named ${ERASER.imageList} counts`);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      this.report(error);
      // Nothing watches Eraser's namespace.
      waitMs = Math.min(waitMs, RECHECK_MS);
    }
    this.queue.addAfter(KEY, waitMs);
  }

  /** Gives the time until it should be looked at again. */
  private async supervise(job: JsonObject, terms: Terms, snapshot: Snapshot): Promise<number> {
    const { deps, pods, nodes, settings } = this;
    const startedMs = Date.parse(stringAt(job, "metadata", "creationTimestamp") ?? "");
    const retryKey = terms.imageList ? "imageListRetry" : "collectorRetry";
    // The API server's clock may be behind ours, and a cron schedule's time must not come twice.
    const since = Math.max(startedMs, terms.dueMs ?? 0);
    const isScheduled = labelOf(job, ERASER.ownerLabel) === "collector" && !terms.retry;
    await this.remember(snapshot, { [retryKey]: undefined, ...(isScheduled && { since, hasCollected: true }) });
    if (this.supervisor?.jobName !== nameOf(job))
      this.supervisor = new Supervisor(deps, { pods, nodes }, nameOf(job), settings.imagePodsPerSecond);
    const standing = await this.supervisor.advance(job, terms, snapshot, this.signal);
    const { progress, counts, runs, message } = standing;
    if (progress.phase === "Running") return progress.waitMs;
    await this.record(this.supervisor, job, terms, standing, snapshot.config?.historyLimit);
    const totals = totalsOf(terms, counts);
    if (terms.imageList) {
      const { succeeded: success, failed, skipped } = totals;
      const status = { success, failed, skipped, timestamp: formatTime(Date.now()) };
      await deps.client.patch(IMAGE_LISTS, "", ERASER.imageList, { status }, { subResource: "status" });
    }
    const retry = planRetry(terms, totals, [...progress.full.keys()], snapshot.config?.retryDelayMs ?? 0, Date.now());
    await this.remember(snapshot, { [retryKey]: retry, ...(terms.imageList && { imageList: terms.imageList }) });
    await endJob(deps, job, terms, progress.phase, counts, message);
    this.lastRun = endedNow(progress.phase === "Completed", message);
    await this.metrics.record(progress, runs, (Date.now() - startedMs) / 1000, snapshot.config?.otlpEndpoint ?? "");
    this.supervisor = undefined;
    return 0;
  }

  /** Neither is worth a job that never ends, as under a quota on ConfigMaps. */
  private async record(
    supervisor: Supervisor,
    job: JsonObject,
    terms: Terms,
    standing: Standing,
    historyLimit: number = DEFAULT_HISTORY_LIMIT,
  ): Promise<void> {
    const { client, names } = this.deps;
    const run = {
      job: nameOf(job),
      startedBy: `${terms.imageList ? "the ImageList" : "the schedule"}${terms.retry ? `, retry ${terms.retry.attempt}` : ""}`,
      startedAt: stringAt(job, "metadata", "creationTimestamp") ?? "",
      endedAt: new Date().toISOString(),
      phase: standing.progress.phase,
      dryRun: terms.dryRun === true,
      message: standing.message,
      nodes: supervisor.nodeRecords(standing),
    };
    await supervisor.saveVerdicts().catch((error: unknown) => this.warn(job, "the verdicts are not saved", error));
    await writeRun(client, names, run, historyLimit).catch((error: unknown) =>
      this.warn(job, "the run is not on record", error),
    );
  }

  private warn(job: JsonObject, consequence: string, error: unknown): void {
    this.deps.log.warn({ job: nameOf(job), error: messageOf(error) }, consequence);
    this.deps.events.record({
      regarding: job,
      source: "keelson",
      type: "Warning",
      reason: "Degraded",
      action: "None",
      message: `${consequence}: ${messageOf(error)}`,
    });
  }

  /** Gives the time until the next job is due. Throws InputError where one is due and cannot start. */
  private async startNext(snapshot: Snapshot): Promise<number> {
    const { config, state, imageList, configMaps } = snapshot;
    if (!config) return LONGEST_WAIT_MS;
    let images: string[] | undefined;
    try {
      images = imageList && imagesIn(imageList);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      this.report(error);
    }
    const next = planNext(config, state, images && specVersionOf(imageList), Date.now());
    if (next.type === "wait") return next.ms;
    if (next.type === "begin counting") {
      await this.remember(snapshot, { since: Date.now() });
      return 0;
    }
    const pauseMs = this.setback?.config === config ? this.setback.untilMs - Date.now() : 0;
    if (pauseMs > 0) return pauseMs;
    const exclusions = exclusionsIn(configMaps);
    const erasers = await this.deps.client.list(CONFIG_MAPS, {
      namespace: this.settings.eraserNamespace,
      labelSelector: ERASER.exclusionSelector,
    });
    assertCarriedOver(erasers, exclusions, this.deps.names.namespace);
    const only = next.onlyOn && new Set(next.onlyOn);
    const all = this.nodes.list().filter((node) => only?.has(nameOf(node)) ?? true);
    const nodes = all.filter((node) => config.isEligible(objectAt(node, "metadata", "labels"))).map(nameOf);
    const inputs = {
      nodes,
      skipped: all.length - nodes.length,
      exclusions,
      images: (next.terms.imageList && images) || [],
    };
    const scanner = next.terms.imageList ? undefined : config.scanner;
    let sharing: Sharing | undefined;
    let lookupError: unknown;
    try {
      if (scanner?.sharesVerdicts && nodes.length > 0)
        sharing = await findSharing(this.deps, this.settings, config, scanner);
    } catch (error) {
      lookupError = error;
    }
    const network = scanner && (await networkOf(this.deps));
    const terms = { ...next.terms, sharing };
    const job = await createJob(
      this.deps,
      { ...this.settings, names: this.deps.names, config, terms, network },
      inputs,
    ).catch((error: unknown) => {
      throw this.noteSetback(error, config, snapshot);
    });
    this.setback = undefined;
    if (lookupError) this.warn(job, "each node scans for itself, since the database's digest is unknown", lookupError);
    this.deps.log.info(
      {
        job: nameOf(job),
        nodes: nodes.length,
        skipped: inputs.skipped,
        dryRun: config.dryRun,
        database: sharing?.database,
      },
      "an image job started",
    );
    this.reported.clear();
    return 0;
  }

  /** Gives the error to throw: a refusal is for the user to mend. */
  private noteSetback(error: unknown, config: ImagesConfig, { configMaps, imageList }: Snapshot): unknown {
    const count = this.setback?.config === config ? this.setback.count + 1 : 1;
    this.setback = { config, count, untilMs: Date.now() + backoffMs(count, FIRST_RETRY_MS, LONGEST_PAUSE_MS) };
    const cause = configMaps.find((each) => nameOf(each) === ERASER.configMap) ?? imageList;
    if (!cause || !hasStatus(error, 400, 403, 422)) return error;
    // Without the job's name, each try gives the same message, which is reported once.
    return new InputError(cause, `no run starts: ${error.message.replace(/ "imagejob-\w+"/g, "")}`);
  }

  private async remember(snapshot: Snapshot, change: ScheduleState): Promise<void> {
    snapshot.state = await changeState(this.deps, snapshot.state, change);
  }

  private report({ object, message }: InputError): void {
    if (this.reported.has(message)) return;
    this.reported.add(message);
    this.deps.log.error({ problem: message }, "cannot use an input of image jobs");
    this.deps.events.record({
      regarding: object,
      source: "keelson",
      type: "Warning",
      reason: "InvalidInput",
      action: "None",
      message,
    });
  }

  private profile(port: number | undefined): void {
    if (port === this.profiler?.port) return;
    this.profiler?.server.close();
    const onError = ({ message }: Error): void => this.deps.log.warn({ error: message }, "cannot serve profiles");
    this.profiler = port === undefined ? undefined : { port, server: serveProfiles(port, onError) };
  }
}
