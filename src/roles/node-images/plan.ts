import type { ImagesConfig } from "./config.ts";
import type { NodeRun } from "./node-run.ts";

/** How a job's nodes share their verdicts. */
export type Sharing = {
  /** Trivy's database, as `repository@sha256:...`. */
  readonly database: string;
  /** A digest of all that a verdict depends on, besides the image. */
  readonly key: string;
};

/** Of a job for the nodes that had no room: which retry it is, and the counts of all the tries before it. */
export type Attempt = {
  readonly attempt: number;
  readonly succeeded: number;
  readonly failed: number;
  readonly skipped: number;
};

export type Retry = Attempt & {
  readonly atMs: number;
  readonly nodes: readonly string[];
  readonly imageList?: string;
};

/** What a job is held to, fixed when it starts. */
export interface Terms {
  /** The version of the ImageList that it carries out, as `uid/generation`. Absent for a collector's job. */
  readonly imageList?: string;
  readonly successRatio: number;
  readonly nodeDeadlineMs: number;
  readonly delayOnSuccessMs: number;
  readonly delayOnFailureMs: number;
  /** The rest are absent from the jobs of release 0.1.0. */
  readonly dryRun?: boolean;
  readonly maxConcurrentNodes?: number;
  /** The time of a cron schedule that it was started for. */
  readonly dueMs?: number;
  readonly retry?: Attempt;
  readonly sharing?: Sharing;
}

/** What outlasts the jobs themselves, and the controller. */
export interface ScheduleState {
  /** When the collector was first enabled, or last started a job. */
  readonly since?: number;
  readonly hasCollected?: boolean;
  /** The last version of the ImageList that was carried out. */
  readonly imageList?: string;
  readonly collectorRetry?: Retry;
  readonly imageListRetry?: Retry;
}

export type Next =
  | { readonly type: "start"; readonly terms: Terms; readonly onlyOn?: readonly string[] }
  | { readonly type: "begin counting" }
  | { readonly type: "wait"; readonly ms: number };

/** A time of a cron schedule that was missed by more than this is left out: the hour was chosen for a reason. */
const LATEST_START_MS = 3_600_000;
const MAX_RETRIES = 5;

/** What to do when no job is running. An ImageList goes first, since someone is waiting for it. */
export function planNext(
  config: ImagesConfig,
  state: ScheduleState,
  imageList: string | undefined,
  nowMs: number,
): Next {
  const { schedule, scanner, successRatio, delayOnSuccessMs, delayOnFailureMs, nodeDeadlineMs } = config;
  const { dryRun, maxConcurrentNodes } = config;
  const common = { successRatio, delayOnSuccessMs, delayOnFailureMs, dryRun, maxConcurrentNodes };
  const listing = { ...common, nodeDeadlineMs: nodeDeadlineMs.other, imageList };
  const collecting = { ...common, nodeDeadlineMs: scanner ? nodeDeadlineMs.scanning : nodeDeadlineMs.other };
  if (imageList !== undefined && imageList !== state.imageList) return { type: "start", terms: listing };
  let dueMs = Number.POSITIVE_INFINITY;
  if (schedule) {
    const { cron, intervalMs, beginImmediately } = schedule;
    if (!state.hasCollected && beginImmediately) return { type: "start", terms: collecting };
    if (state.since === undefined) return { type: "begin counting" };
    dueMs = cron ? (cron.next(Math.max(state.since, nowMs - LATEST_START_MS)) ?? dueMs) : state.since + intervalMs;
    if (dueMs <= nowMs) return { type: "start", terms: cron ? { ...collecting, dueMs } : collecting };
  }
  const retries = [
    [imageList !== undefined && state.imageListRetry?.imageList === imageList && state.imageListRetry, listing],
    [schedule && state.collectorRetry, collecting],
  ] as const;
  for (const [retry, terms] of retries) {
    if (!retry || config.retryDelayMs === 0) continue;
    const { atMs, nodes, imageList: _, ...attempt } = retry;
    if (atMs <= nowMs) return { type: "start", terms: { ...terms, retry: attempt }, onlyOn: nodes };
    dueMs = Math.min(dueMs, atMs);
  }
  return { type: "wait", ms: dueMs - nowMs };
}

/** A job's counts together with those of the tries before it. */
export function totalsOf({ retry }: Terms, { succeeded, failed, skipped }: Omit<Attempt, "attempt">): Attempt {
  if (!retry) return { attempt: 0, succeeded, failed, skipped };
  return {
    attempt: retry.attempt,
    succeeded: retry.succeeded + succeeded,
    failed: retry.failed + failed,
    skipped: retry.skipped - succeeded - failed,
  };
}

/** When to try the nodes that had no room again, if at all. Each delay is twice the last. */
export function planRetry(
  { imageList }: Terms,
  totals: Attempt,
  nodes: readonly string[],
  delayMs: number,
  nowMs: number,
): Retry | undefined {
  if (nodes.length === 0 || delayMs === 0 || totals.attempt >= MAX_RETRIES) return undefined;
  return { ...totals, attempt: totals.attempt + 1, atMs: nowMs + delayMs * 2 ** totals.attempt, nodes, imageList };
}

/** When a Pod was first asked for, and why it was refused if it was. */
export interface Asked {
  readonly atMs: number;
  readonly refusal?: string;
}

export interface Observed {
  readonly terms: Terms;
  /** The nodes that were eligible when the job started, less those that have left the cluster with nothing to show. */
  readonly nodes: readonly string[];
  readonly runs: ReadonlyMap<string, NodeRun>;
  /** Nodes whose Pod was asked for by this process. */
  readonly launches: ReadonlyMap<string, Asked>;
  /** Nodes with no Pod now, which wait for the scans of others. */
  readonly held?: ReadonlySet<string>;
  readonly nowMs: number;
}

export interface Progress {
  readonly phase: "Running" | "Completed" | "Failed";
  readonly succeeded: number;
  /** By node. */
  readonly failures: ReadonlyMap<string, string>;
  /** Nodes that had no room for their Pod, with the kubelet's reason. They count as skipped. */
  readonly full: ReadonlyMap<string, string>;
  readonly toLaunch: readonly string[];
  /** Until the next deadline. */
  readonly waitMs: number;
}

/** A Pod that has not started by then is on a node that is down, and need not hold up the job for a whole scan's time. */
const START_DEADLINE_MS = 900_000;
/** A Pod that was created is in the cache long before this. */
const CACHE_LAG_MS = 30_000;

/** Where a running job stands. Every node has a deadline, so every job ends. */
export function planProgress({ terms, nodes, runs, launches, held, nowMs }: Observed): Progress {
  const failures = new Map<string, string>();
  const full = new Map<string, string>();
  const [refused, untried]: [string[], string[]] = [[], []];
  let active = 0;
  const startMs = Math.min(terms.nodeDeadlineMs, START_DEADLINE_MS);
  let succeeded = 0;
  let waitMs = Number.POSITIVE_INFINITY;
  const allowUntil = (node: string, deadlineMs: number, failure: string): boolean => {
    if (nowMs >= deadlineMs) failures.set(node, failure);
    else [active, waitMs] = [active + 1, Math.min(waitMs, deadlineMs - nowMs)];
    return nowMs < deadlineMs;
  };
  for (const node of nodes) {
    if (held?.has(node)) continue;
    const run = runs.get(node);
    const launch = launches.get(node);
    if (run?.phase === "Succeeded") succeeded++;
    else if (run?.foundNoRoom) full.set(node, run.failure);
    else if (run?.failure) failures.set(node, run.failure);
    else if (run?.phase === "Pending")
      allowUntil(node, run.createdMs + startMs, `the Pod did not start in time${run.waiting && ` (${run.waiting})`}`);
    else if (run) allowUntil(node, run.createdMs + terms.nodeDeadlineMs, "the Pod passed its deadline");
    else if (launch && !launch.refusal) allowUntil(node, launch.atMs + CACHE_LAG_MS, "the Pod was deleted");
    else if (!launch) untried.push(node);
    else if (allowUntil(node, launch.atMs + startMs, `the Pod was refused: ${launch.refusal}`)) refused.push(node);
  }
  // A node whose Pod was refused keeps its place.
  const room = terms.maxConcurrentNodes ? Math.max(0, terms.maxConcurrentNodes - active) : untried.length;
  const toLaunch = [...refused, ...untried.slice(0, room)];
  const tried = nodes.length - full.size;
  const isOver = succeeded + failures.size === tried;
  const isEnough = tried === 0 || succeeded / tried >= terms.successRatio;
  const phase = !isOver ? "Running" : isEnough ? "Completed" : "Failed";
  return { phase, succeeded, failures, full, toLaunch, waitMs };
}
