import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { childController } from "../support/signals.ts";
import { after, sleep, untilAborted } from "../support/timer.ts";
import { type JsonObject, numberAt, objectAt, stringAt } from "../values/json.ts";
import { formatMicroTime } from "../values/objects.ts";
import type { CallOptions, KubeClient } from "./client.ts";
import { hasStatus, isConflict } from "./errors.ts";
import { LEASES } from "./resources.ts";
import { save } from "./upsert.ts";

export interface ElectionOptions {
  readonly namespace: string;
  /** The Lease's name. */
  readonly name: string;
  readonly labels: Readonly<Record<string, string>>;
  /** Asked at each renewal. */
  readonly annotations?: () => Readonly<Record<string, string>>;
  /** How long others wait for a silent leader. The leader gives up after two thirds of it. */
  readonly leaseSeconds?: number;
  /** How long the work may take to stop, once its term has ended. */
  readonly stopMs?: number;
  readonly signal: AbortSignal;
  /** Told of each failure to reach the Lease. The election goes on. */
  readonly onError: (error: unknown) => void;
}

const DEFAULT_LEASE_SECONDS = 15;
const DEFAULT_STOP_MS = 120_000;
const TRIES_PER_LEASE = 7.5;

/** Whether a Lease has a holder who renewed it in time, going by this machine's clock. */
export function isLeaseLive(lease: JsonObject, nowMs: number): boolean {
  const renewedMs = Date.parse(stringAt(lease, "spec", "renewTime") ?? "");
  const seconds = numberAt(lease, "spec", "leaseDurationSeconds") ?? DEFAULT_LEASE_SECONDS;
  return Boolean(stringAt(lease, "spec", "holderIdentity")) && nowMs < renewedMs + seconds * 1000;
}

/**
 * Waits for the Lease, runs `lead` while holding it, and releases it. The signal given to `lead` aborts on shutdown
 * and on losing the Lease; after a loss it stands for election again once `lead` has ended. Resolves when `lead`
 * finishes by itself or on shutdown, and rejects if `lead` fails while leading, or does not stop.
 */
export async function whileLeader(
  client: KubeClient,
  options: ElectionOptions,
  lead: (signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const candidate = new Candidate(client, options);
  while (!options.signal.aborted) {
    const claimedAtMs = performance.now();
    if (!(await candidate.claim(options.signal))) {
      await sleep(candidate.retryMs, options.signal);
      continue;
    }
    const term = childController(options.signal);
    // The Lease is kept until the work has really stopped, shutdown or not.
    const holding = childController();
    const renewing = candidate.keep(claimedAtMs, holding.signal, () => term.abort());
    try {
      const leading = lead(term.signal).catch((error: unknown) => {
        if (!term.signal.aborted) throw error;
      });
      await Promise.race([leading, failIfOverdue(options, term.signal, holding.signal)]);
      if (!term.signal.aborted) return;
    } finally {
      term.abort();
      holding.abort();
      await renewing;
      await candidate.release();
    }
  }
}

/** Work that never stops would keep this replica from ever standing again, while it looks healthy. */
async function failIfOverdue(options: ElectionOptions, term: AbortSignal, stopped: AbortSignal): Promise<void> {
  const { name, stopMs = DEFAULT_STOP_MS } = options;
  await untilAborted(term);
  await sleep(stopMs, stopped);
  if (!stopped.aborted) throw new Error(`the work under the Lease ${name} did not stop in ${stopMs / 1000} s`);
}

class Candidate {
  readonly retryMs: number;
  private readonly identity = `${hostname()}_${randomUUID()}`;
  private readonly leaseSeconds: number;
  /** Expiry is timed from when we saw the Lease change, so that clocks need not agree. */
  private observed = { record: "", atMs: 0 };
  private anotherHolds = false;
  /** As last written, which spares a renewal its read. If another has written since, the renewal is a conflict. */
  private written?: JsonObject;

  constructor(
    private readonly client: KubeClient,
    private readonly options: ElectionOptions,
  ) {
    this.leaseSeconds = options.leaseSeconds ?? DEFAULT_LEASE_SECONDS;
    this.retryMs = (this.leaseSeconds * 1000) / TRIES_PER_LEASE;
  }

  /** Takes or renews the Lease. */
  async claim(signal: AbortSignal): Promise<boolean> {
    const { namespace, name, labels } = this.options;
    const timeoutMs = Math.max(1_000, Math.round(this.retryMs * 2));
    const call: CallOptions = { signal, urgent: true, isLease: true, timeoutMs };
    const { written } = this;
    this.written = undefined;
    try {
      const lease = written ?? (await this.client.find(LEASES, namespace, name, call));
      this.anotherHolds = lease !== undefined && this.isHeldByAnother(lease);
      if (this.anotherHolds) return false;
      const spec = objectAt(lease, "spec") ?? {};
      const now = formatMicroTime(Date.now());
      const takeover = { acquireTime: now, leaseTransitions: (numberAt(spec, "leaseTransitions") ?? -1) + 1 };
      const next = {
        apiVersion: "coordination.k8s.io/v1",
        kind: "Lease",
        metadata: { namespace, name, labels, annotations: this.options.annotations?.() ?? {} },
        spec: {
          ...spec,
          ...(spec.holderIdentity === this.identity ? {} : takeover),
          holderIdentity: this.identity,
          leaseDurationSeconds: this.leaseSeconds,
          renewTime: now,
        },
      };
      this.written = await save(this.client, LEASES, next, lease, call);
      return true;
    } catch (error) {
      if (written && hasStatus(error, 404, 409)) return this.claim(signal);
      if (!isConflict(error) && !signal.aborted) this.options.onError(error);
      return false;
    }
  }

  /** Renews until the signal aborts or the Lease is lost. */
  async keep(claimedAtMs: number, signal: AbortSignal, onLost: () => void): Promise<void> {
    const renewing = childController(signal);
    const lose = (): void => {
      renewing.abort();
      onLost();
    };
    const deadlineFrom = (atMs: number): (() => void) =>
      after(atMs + (this.leaseSeconds * 2000) / 3 - performance.now(), lose);
    let cancelDeadline = deadlineFrom(claimedAtMs);
    while (!renewing.signal.aborted) {
      await sleep(this.retryMs, renewing.signal);
      const startedMs = performance.now();
      if (await this.claim(renewing.signal)) {
        cancelDeadline();
        cancelDeadline = deadlineFrom(startedMs);
      } else if (this.anotherHolds) lose();
    }
    cancelDeadline();
  }

  /** Lets the next leader start at once. If this fails, the Lease simply expires. */
  async release(): Promise<void> {
    this.written = undefined;
    const patch = [
      { op: "test", path: "/spec/holderIdentity", value: this.identity },
      { op: "replace", path: "/spec/holderIdentity", value: "" },
    ];
    const { namespace, name } = this.options;
    await this.client
      .patch(LEASES, namespace, name, patch, { as: "json", urgent: true, timeoutMs: 2_000 })
      .catch(() => undefined);
  }

  private isHeldByAnother(lease: JsonObject): boolean {
    const holder = stringAt(lease, "spec", "holderIdentity");
    if (!holder || holder === this.identity) return false;
    const record = `${holder} ${stringAt(lease, "spec", "renewTime")}`;
    if (record !== this.observed.record) this.observed = { record, atMs: performance.now() };
    const seconds = numberAt(lease, "spec", "leaseDurationSeconds") ?? this.leaseSeconds;
    return performance.now() - this.observed.atMs < seconds * 1000;
  }
}
