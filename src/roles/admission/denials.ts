import { DENIAL_LOGS, type Denial, denialsIn, joinDenials, MAX_DENIALS } from "../../cluster/denial-log.ts";
import { qualifiedName } from "../../engine/facts.ts";
import { type Request, subjectOf } from "../../engine/request.ts";
import type { RuleResult } from "../../engine/result.ts";
import { upsert } from "../../kube/upsert.ts";
import { forEachConcurrently } from "../../support/concurrently.ts";
import { sleep } from "../../support/timer.ts";
import { messageOf } from "../../values/errors.ts";
import { controllerOf } from "../../values/objects.ts";
import type { AdmissionDeps } from "./deps.ts";
import { clipped, recordedField, recordedMessage, recordedRequest } from "./recorded.ts";

type Deps = Pick<AdmissionDeps, "client" | "names" | "log" | "metrics">;

const SAVE_INTERVAL_MS = 2_000;
/** With the interval, this bounds the writes and the memory that a flood can cause. */
const MAX_NAMESPACES = 100;

/** Keeps each namespace's recent denials in that namespace, where its tenants may read them. */
export class DenialRecorder {
  private unsaved = new Map<string, Denial[]>();
  private lastFailure = "";

  constructor(private readonly deps: Deps) {}

  record(request: Request, results: readonly RuleResult[]): void {
    const namespace = request.namespace || this.deps.names.namespace;
    const waiting = this.unsaved.get(namespace) ?? [];
    if (waiting.length === 0 && this.unsaved.size >= MAX_NAMESPACES) {
      this.countDropped(results.length);
      return;
    }
    const controller = controllerOf(subjectOf(request));
    const common = {
      count: 1,
      owner: controller ? clipped(`${controller.kind}/${controller.name}`) : "",
      ...recordedRequest(request),
    };
    for (const result of results) {
      waiting.push({
        policy: qualifiedName(result.policy),
        rule: result.rule,
        field: recordedField(request, result),
        message: recordedMessage(request, result),
        ...common,
      });
    }
    this.unsaved.set(namespace, waiting.length > 4 * MAX_DENIALS ? joinDenials(waiting, Date.now()) : waiting);
  }

  /** Saves as it goes, and once more when the signal aborts. */
  async run(signal: AbortSignal): Promise<void> {
    do {
      await sleep(SAVE_INTERVAL_MS, signal);
      const batch = this.unsaved;
      this.unsaved = new Map();
      await forEachConcurrently(batch, 2, ([namespace, denials]) => this.save(namespace, denials));
    } while (!signal.aborted);
  }

  private async save(namespace: string, denials: readonly Denial[]): Promise<void> {
    const { client, names, log } = this.deps;
    try {
      await upsert(client, DENIAL_LOGS, { namespace, name: names.installation }, (stored) => ({
        metadata: { labels: names.managedLabels },
        denials: joinDenials([...denials, ...denialsIn(stored)], Date.now()),
      }));
    } catch (error) {
      this.countDropped(denials.length);
      if (messageOf(error) !== this.lastFailure)
        log.warn({ namespace, error: messageOf(error) }, "cannot record denials");
      this.lastFailure = messageOf(error);
    }
  }

  private countDropped(count: number): void {
    this.deps.metrics
      .counter("keelson_denials_unrecorded_total", "Denials that are in no DenialLog.")
      .with()
      .add(count);
  }
}
