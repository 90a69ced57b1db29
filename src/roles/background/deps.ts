import type { Cluster } from "../../cluster/cluster.ts";
import type { ClusterEvaluator } from "../../cluster/evaluator.ts";
import type { EventRecorder } from "../../cluster/events.ts";
import type { Handover } from "../../cluster/handover.ts";
import type { Identities } from "../../cluster/identities.ts";
import type { LiveConfig } from "../../cluster/live-config.ts";
import type { ResultMetrics } from "../../cluster/metrics/results.ts";
import type { PolicyCache } from "../../cluster/policy-cache.ts";
import type { Informer } from "../../kube/informer.ts";
import type { ClusterWorld } from "../../lookups/cluster/world.ts";

/** All that the background role needs of its process. Each file takes just its own part of this. */
export interface BackgroundDeps
  extends Pick<Cluster, "client" | "names" | "log" | "metrics" | "informers" | "queue" | "signal"> {
  readonly policies: Pick<PolicyCache, "snapshot" | "get" | "list" | "onPolicy" | "onException">;
  readonly config: Pick<LiveConfig, "current">;
  readonly namespaces: Pick<Informer, "get">;
  readonly world: Pick<ClusterWorld, "answer" | "fetchFresh" | "hold">;
  readonly evaluator: Pick<ClusterEvaluator, "session" | "requestFor">;
  readonly identities: Pick<Identities, "userOf" | "roleMay" | "isFromBackground">;
  readonly events: Pick<EventRecorder, "record" | "wantsSuccess">;
  readonly results: Pick<ResultMetrics, "record">;
  readonly handover?: Pick<Handover, "isKyvernos" | "isKyvernosBackground" | "kyvernoHearsTriggers">;
}
