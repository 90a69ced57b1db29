import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import type { KubeClient } from "../kube/client.ts";
import { isNamespaceTerminating, isNotFound } from "../kube/errors.ts";
import { EVENTS } from "../kube/resources.ts";
import { WorkQueue } from "../kube/work-queue.ts";
import type { Logger } from "../support/logger.ts";
import { sleep } from "../support/timer.ts";
import { messageOf } from "../values/errors.ts";
import type { JsonObject } from "../values/json.ts";
import { formatMicroTime, nameOf, namespaceOf, referenceTo, uidOf } from "../values/objects.ts";
import type { Config } from "./config.ts";
import type { Metrics } from "./metrics/registry.ts";

export interface PolicyEvent {
  /** The object that the Event is about; only its type and metadata are read. */
  readonly regarding: JsonObject;
  readonly related?: JsonObject;
  /** Kyverno's names for the reporting component, which users' filters match on. */
  readonly source:
    | "kyverno-admission"
    | "kyverno-scan"
    | "kyverno-generate"
    | "kyverno-mutate"
    | "kyverno-cleanup"
    | "keelson";
  readonly type: "Normal" | "Warning";
  /** Such as `PolicyViolation`, `PolicyApplied`, `PolicyError` or `PolicySkipped`. */
  readonly reason: string;
  /** Such as `Resource Blocked`, `Resource Passed`, `Resource Mutated`, `Resource Generated` or `None`. */
  readonly action: string;
  readonly message: string;
}

export interface EventSettings {
  /** Reasons that are never recorded. */
  readonly omitEvents: readonly string[];
  readonly maxQueuedEvents: number;
}

interface Occurrences {
  readonly event: JsonObject;
  count: number;
  /** When it was last sent, once it is stored. */
  sentAtMs?: number;
}

/** Anyone can flood admission with denials. Other roles' Events come with as many writes, and must keep up with them. */
export const EVENT_WRITERS = { few: 3, many: 16 } as const;

const MAX_NOTE_BYTES = 1024;
const FLUSH_MS = 5_000;
const MAX_REMEMBERED = 4096;
/** Finding the oldest key of a Map means passing those that were deleted. */
const FORGOTTEN_AT_ONCE = 256;
/** A repeated Event updates its count at most this often. */
const SERIES_INTERVAL_MS = 30_000;

/** Records Events without ever making the caller wait. Repeats become a count, and a flood is dropped and counted. */
export class EventRecorder {
  private readonly known = new Map<string, Occurrences>();
  private readonly queue: WorkQueue;
  private readonly instance = hostname().slice(0, 128);

  constructor(
    private readonly client: KubeClient,
    private readonly settings: EventSettings,
    private readonly config: () => Config,
    private readonly metrics: Metrics,
    log: Logger,
    concurrency: number = EVENT_WRITERS.few,
  ) {
    this.queue = new WorkQueue({
      concurrency,
      maxRetries: 3,
      work: (key) => this.send(key),
      onError: (error, _key, willRetry) => {
        if (!willRetry) log.warn({ error: messageOf(error) }, "cannot record an Event");
      },
    });
  }

  /** Whether an Event with this reason would be recorded now, so that a hot path can spare building it. */
  accepts(reason: string): boolean {
    return !this.settings.omitEvents.includes(reason);
  }

  /** Whether the ConfigMap asks for `PolicyApplied` Events with this action. */
  wantsSuccess(action: string): boolean {
    const { generateSuccessEvents, successEventActions: actions } = this.config();
    return generateSuccessEvents && this.accepts("PolicyApplied") && (actions.length === 0 || actions.includes(action));
  }

  record(event: PolicyEvent): void {
    if (!this.accepts(event.reason)) return;
    const { regarding, source, reason, message } = event;
    const key = `${source} ${reason} ${uidOf(regarding) || `${namespaceOf(regarding)}/${nameOf(regarding)}`} ${message}`;
    const seen = this.known.get(key);
    if (seen) {
      seen.count++;
      if (seen.sentAtMs !== undefined) this.queue.addAfter(key, seen.sentAtMs + SERIES_INTERVAL_MS - Date.now());
    } else if (this.queue.size >= this.settings.maxQueuedEvents) {
      this.metrics
        .counter("kyverno_events_dropped_total", "Events dropped because too many were waiting.")
        .with()
        .add();
    } else {
      this.known.set(key, { event: this.build(event), count: 1 });
      this.queue.add(key);
      this.forgetOldest();
    }
  }

  run(signal: AbortSignal): Promise<void> {
    return this.queue.run(signal);
  }

  /** Gives the waiting Events a few seconds to be sent, before a short-lived process ends. */
  async flush(): Promise<void> {
    for (let waitedMs = 0; this.queue.size > 0 && waitedMs < FLUSH_MS; waitedMs += 20) await sleep(20);
  }

  private forgetOldest(): void {
    const most = MAX_REMEMBERED + this.settings.maxQueuedEvents;
    if (this.known.size <= most) return;
    for (const key of this.known.keys()) {
      if (this.known.size <= most - FORGOTTEN_AT_ONCE) return;
      this.known.delete(key);
      this.queue.forget(key);
    }
  }

  private build({ regarding, related, source, type, reason, action, message }: PolicyEvent): JsonObject {
    const stem =
      nameOf(regarding)
        .toLowerCase()
        .replace(/[^a-z0-9]+/g, "-")
        .slice(0, 200)
        .replace(/^-|-$/g, "") || "event";
    return {
      apiVersion: "events.k8s.io/v1",
      kind: "Event",
      metadata: {
        namespace: namespaceOf(regarding) || "default",
        // Node.js draws the randomness of UUIDs in bulk, unlike that of `randomBytes`.
        name: `${stem}.${randomUUID().replaceAll("-", "").slice(-16)}`,
      },
      eventTime: formatMicroTime(Date.now()),
      reportingController: source,
      reportingInstance: this.instance,
      regarding: referenceTo(regarding),
      ...(related && { related: referenceTo(related) }),
      note: truncate(message),
      type,
      reason,
      action,
    };
  }

  private async send(key: string): Promise<void> {
    const seen = this.known.get(key);
    if (!seen) return;
    const { event, count } = seen;
    const series: JsonObject = count > 1 ? { series: { count, lastObservedTime: formatMicroTime(Date.now()) } } : {};
    try {
      if (seen.sentAtMs === undefined)
        await this.client.create(EVENTS, { ...event, ...series }, { metadataOnly: true });
      else await this.client.patch(EVENTS, namespaceOf(event), nameOf(event), series);
      seen.sentAtMs = Date.now();
    } catch (error) {
      // The Event has expired, or its namespace is going or gone. The next occurrence starts a new one.
      if (!isNotFound(error) && !isNamespaceTerminating(error)) throw error;
      this.known.delete(key);
    }
  }
}

function truncate(message: string): string {
  if (Buffer.byteLength(message) <= MAX_NOTE_BYTES) return message;
  return `${Buffer.from(message)
    .subarray(0, MAX_NOTE_BYTES - 3)
    .toString()
    .replace(/\ufffd+$/, "")}...`;
}
