import { isIgnored } from "../../cluster/config.ts";
import type { Handover } from "../../cluster/handover.ts";
import { PolicyTimer } from "../../cluster/metrics/results.ts";
import { publishable } from "../../cluster/publishable.ts";
import { recordResultEvents } from "../../cluster/result-events.ts";
import type { RequestTrace } from "../../cluster/tracing.ts";
import type { Handler, Reply } from "../../cluster/webhooks/endpoint.ts";
import { readRequest } from "../../cluster/webhooks/request.ts";
import { ALLOW, NOT_A_REVIEW, parseReview, replyTo, replyToRetry } from "../../cluster/webhooks/review.ts";
import { qualifiedName } from "../../engine/facts.ts";
import type { WebhookStage } from "../../engine/kinds.ts";
import type { PolicySet } from "../../engine/policy-set.ts";
import type { Request } from "../../engine/request.ts";
import type { RuleResult } from "../../engine/result.ts";
import { runPipeline, STAGE_PHASES, TRIGGERED_PHASES } from "../../evaluate/pipeline.ts";
import type { Session } from "../../evaluate/session.ts";
import { nextTurn } from "../../support/timer.ts";
import { messageOf } from "../../values/errors.ts";
import type { Eventually } from "../../values/eventually.ts";
import { andThen } from "../../values/eventually.ts";
import { booleanAt, type JsonObject, stringAt } from "../../values/json.ts";
import { diffJson } from "../../values/json-patch.ts";
import { parseJson, stringifyJson } from "../../values/json-text.ts";
import { mutatorsOfBackgroundWrites } from "./background-writes.ts";
import { decide } from "./decision.ts";
import type { DenialRecorder } from "./denials.ts";
import type { AdmissionDeps } from "./deps.ts";
import type { AdmissionHooks } from "./hooks.ts";
import type { PauseWatch } from "./pause-watch.ts";
import { RequestMetrics } from "./request-metrics.ts";
import type { RoleBindings } from "./role-bindings.ts";
import type { Route, Routes } from "./routes.ts";
import type { AdmissionSettings } from "./settings.ts";
import type { ShadowRecorder } from "./shadow.ts";

type Deps = Pick<
  AdmissionDeps,
  | "client"
  | "log"
  | "metrics"
  | "config"
  | "namespaces"
  | "evaluator"
  | "identities"
  | "events"
  | "results"
  | "handover"
  | "tracing"
  | "world"
>;

export interface HandlerParts {
  readonly deps: Deps;
  readonly routes: Routes;
  readonly bindings: RoleBindings;
  readonly hooks: AdmissionHooks;
  readonly settings: AdmissionSettings;
  readonly pauses: Pick<PauseWatch, "current">;
  readonly denials: Pick<DenialRecorder, "record">;
  /** Present in shadow mode. */
  readonly recorder?: Pick<ShadowRecorder, "denied" | "mutated">;
  /** Says why the caches cannot be trusted, if they cannot. */
  readonly staleness: () => string | undefined;
}

/** One request on its way through a webhook. */
interface Call {
  readonly wire: JsonObject;
  readonly route: Route;
  readonly request: Request;
  readonly session: Session;
  readonly startedAtMs: number;
  readonly trace?: RequestTrace;
  /** Evaluation for the reply ends when the API server stops waiting for it. */
  readonly caller: { leavesAtMs: number };
}

interface Judged {
  readonly results: readonly RuleResult[];
  readonly timer: PolicyTimer;
  readonly decision: ReturnType<typeof decide>;
}

/** Lookups must give up before the API server does, so that the policy's own error is what the user sees. */
const LOOKUP_SHARE_OF_TIMEOUT = 0.9;

/** Answers the validating and mutating webhooks on resources. */
export class ResourceHandler {
  private readonly metrics: RequestMetrics;
  private deferredInProgress = 0;

  constructor(private readonly parts: HandlerParts) {
    this.metrics = new RequestMetrics(parts.deps.metrics);
  }

  readonly handle: Handler = (path, body, incoming) => {
    const startedAtMs = performance.now();
    const { deps, routes, bindings, settings, staleness } = this.parts;
    const stale = staleness();
    if (stale) return { status: 503, body: `this replica is not ready: ${stale}` };
    const route = routes.find(path);
    if (!route) return { status: 404, body: "no such path" };
    const wire = parseReview(body);
    const request = wire && readRequest(wire, deps, bindings, route.isPooled);
    if (!wire || !request) return NOT_A_REVIEW;
    if (settings.dumpPayload) this.dump("admission request", request, wire);
    if (isIgnored(deps.config.current, request)) return replyTo(wire, ALLOW);
    const caller = { leavesAtMs: startedAtMs + route.timeoutMs };
    const trace = deps.tracing?.begin(incoming.headers, route.stage, request, startedAtMs);
    const session = deps.evaluator.session({
      ...(trace && { world: trace.timed(deps.world) }),
      timeoutMs: route.timeoutMs * LOOKUP_SHARE_OF_TIMEOUT,
      async giveWay() {
        await nextTurn();
        if (performance.now() > caller.leavesAtMs) throw new Error("the evaluation outlasted the webhook's timeout");
      },
    });
    const call = { wire, route, request, session, startedAtMs, caller, trace };
    return trace ? this.traced(call, trace) : this.inNamespace(call);
  };

  private async traced(call: Call, trace: RequestTrace): Promise<Reply> {
    try {
      const reply = await this.inNamespace(call);
      trace.end(booleanAt(parseJson(reply.body), "response", "allowed"));
      return reply;
    } finally {
      trace.end();
    }
  }

  private inNamespace(call: Call): Eventually<Reply> {
    const { request } = call;
    if (request.namespaceObject || !request.namespace) return this.answer(call);
    return andThen(this.parts.deps.evaluator.namespace(request.namespace), (namespaceObject) =>
      this.answer({ ...call, request: { ...request, namespaceObject } }),
    );
  }

  private answer(call: Call): Eventually<Reply> {
    const { wire, route } = call;
    if (this.parts.settings.shadow) return replyTo(wire, ALLOW, () => this.afterReply(call, () => this.shadow(call)));
    const { handover } = this.parts.deps;
    if (handover && route.stage === "mutate") return this.mutateUnlessKyvernoDoes(call, handover);
    return andThen(this.judge(call, route.inline), (judged) => this.reply(call, judged));
  }

  private reply(call: Call, judged: Judged): Eventually<Reply> {
    const { wire, route, request } = call;
    const allowed = judged.decision.denial === undefined;
    const reply = replyTo(wire, judged.decision, () => {
      this.metrics.record(route.stage, request, allowed, performance.now() - call.startedAtMs);
      this.conclude(call, judged);
      if (!allowed || route.deferred.candidates("validate", request).length === 0) return;
      this.afterReply(call, () => andThen(this.judge(call, route.deferred), (audited) => this.conclude(call, audited)));
    });
    const triggered = allowed ? this.trigger(call) : undefined;
    return triggered
      ? triggered.then(
          () => reply,
          (error: unknown) => replyToRetry(wire, error),
        )
      : reply;
  }

  private async mutateUnlessKyvernoDoes(call: Call, handover: Pick<Handover, "isKyvernos">): Promise<Reply> {
    let doubt: unknown;
    try {
      if (await handover.isKyvernos("mutation")) return replyTo(call.wire, ALLOW);
    } catch (error) {
      doubt = error;
    }
    const judged = await this.judge(call, call.route.inline);
    // With nothing to change, it does not matter who else is asked.
    return doubt && judged.decision.patch?.length ? replyToRetry(call.wire, doubt) : this.reply(call, judged);
  }

  private judge({ route, request, session, trace }: Call, policies: PolicySet): Eventually<Judged> {
    const timer = new PolicyTimer();
    const run = (set: PolicySet): Eventually<Judged> =>
      andThen(
        runPipeline(session, set, request, { phases: STAGE_PHASES[route.stage], include: timer.begin }),
        ({ results, mutated, changes }) => {
          timer.end();
          trace?.addPolicies(timer, results);
          const decision = decide(request, results, this.parts.settings, this.parts.pauses.current);
          if (changes.length === 0 || !request.object || decision.denial !== undefined)
            return { results, timer, decision };
          return { results, timer, decision: { patch: diffJson(request.object, mutated), ...decision } };
        },
      );
    if (route.stage === "validate") return run(policies);
    return andThen(this.parts.deps.identities.isFromBackground(request), (fromBackground) =>
      run(fromBackground ? mutatorsOfBackgroundWrites(policies) : policies),
    );
  }

  private trigger({ wire, route, request }: Call): Promise<unknown> | undefined {
    const { triggers } = this.parts.hooks;
    if (route.stage !== "validate" || wire.dryRun === true || triggers.length === 0) return undefined;
    if (TRIGGERED_PHASES.every((phase) => route.all.candidates(phase, request).length === 0)) return undefined;
    return Promise.all(triggers.map((trigger) => trigger(request, route.all)));
  }

  /** Counts, logs and passes on what was found. A dry run is only counted and logged. */
  private conclude({ wire, route, request }: Call, { results, timer, decision }: Judged): void {
    const { deps, hooks, settings } = this.parts;
    const blocked = decision.denial !== undefined;
    deps.results.record(request, results, timer);
    const level = blocked && wire.dryRun !== true ? "info" : "debug";
    if (deps.log.isLevelEnabled(level))
      deps.log[level](describe(route.stage, request, results), blocked ? "denied a request" : "allowed a request");
    if (settings.dumpPatches && decision.patch) this.dump("patch", request, decision.patch);
    if (wire.dryRun === true || timer.policies.length === 0) return;
    if (decision.blocking) this.parts.denials.record(request, decision.blocking);
    const published = publishable(request, results);
    // An Event about an Event could go on for ever.
    if (request.kind.kind !== "Event") {
      recordResultEvents(deps.events, {
        request,
        results: published,
        blocked,
        source: "kyverno-admission",
        policies: route.all,
      });
    }
    if (!blocked)
      for (const observe of hooks.observers)
        observe({ request, stage: route.stage, results: published, policies: timer.policies });
  }

  private shadow(call: Call): Eventually<void> {
    const { log, metrics, results: resultMetrics } = this.parts.deps;
    const { route, request } = call;
    this.metrics.record(route.stage, request, true, performance.now() - call.startedAtMs);
    return andThen(this.judge(call, route.all), ({ results, timer, decision }) => {
      resultMetrics.record(request, results, timer);
      const verdict = decision.denial !== undefined ? "deny" : decision.patch?.length ? "mutate" : "allow";
      metrics
        .counter("keelson_shadow_verdicts_total", "What shadow mode would have done.")
        .with({ verdict, resource_kind: request.kind.kind })
        .add();
      const { recorder } = this.parts;
      if (decision.blocking) recorder?.denied(request, decision.blocking);
      if (verdict === "mutate")
        recorder?.mutated(
          request,
          results.filter(({ patched }) => patched),
        );
      log[verdict === "allow" ? "debug" : "info"](
        describe(route.stage, request, results),
        `would ${verdict} a request`,
      );
    });
  }

  /** Runs work that the reply does not depend on, once the reply has left. Past the limit it is dropped and counted. */
  private afterReply({ caller }: Call, work: () => Eventually<void>): void {
    caller.leavesAtMs = Number.POSITIVE_INFINITY;
    const { deps, settings } = this.parts;
    if (this.deferredInProgress >= settings.maxAuditCapacity) {
      deps.metrics
        .counter(
          "keelson_audits_dropped_total",
          "Requests whose Audit policies were not run, because too many were waiting.",
        )
        .with()
        .add();
      return;
    }
    this.deferredInProgress++;
    setImmediate(async () => {
      try {
        await work();
      } catch (error) {
        deps.log.error({ error: messageOf(error) }, "evaluation failed after the reply");
      }
      this.deferredInProgress--;
    });
  }

  private dump(what: string, request: Request, value: unknown): void {
    const payload = request.kind.kind === "Secret" ? "(a Secret: redacted)" : stringifyJson(value);
    this.parts.deps.log.info(
      { kind: request.kind.kind, namespace: request.namespace, name: request.name, payload },
      what,
    );
  }
}

function describe(stage: WebhookStage, request: Request, results: readonly RuleResult[]): object {
  const notable = results.filter(({ status, patched }) => status === "fail" || status === "error" || patched);
  return {
    stage,
    operation: request.operation,
    kind: request.kind.kind,
    namespace: request.namespace,
    name: request.name,
    user: stringAt(request.requester?.userInfo, "username"),
    results: notable.map(({ policy, rule, status }) => `${qualifiedName(policy)}${rule && `/${rule}`}: ${status}`),
  };
}
