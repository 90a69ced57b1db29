import { KUBERNETES_GROUP, LOADED_KINDS } from "../engine/kinds.ts";
import type { Informer } from "../kube/informer.ts";
import { NAMESPACES } from "../kube/resources.ts";
import type { ClusterWorld } from "../lookups/cluster/world.ts";
import type { RoleName } from "../names.ts";
import { UsageError } from "../support/exit.ts";
import { sleep } from "../support/timer.ts";
import type { Cluster } from "./cluster.ts";
import { ClusterEvaluator, clusterWorld } from "./evaluator.ts";
import { EVENT_WRITERS, EventRecorder } from "./events.ts";
import { keepDiscoveryFresh } from "./fresh-discovery.ts";
import { Handover } from "./handover.ts";
import { Identities } from "./identities.ts";
import { followMetricsConfig, LiveConfig } from "./live-config.ts";
import { ResultMetrics } from "./metrics/results.ts";
import { PolicyCache } from "./policy-cache.ts";
import type { ClusterSettings } from "./settings.ts";
import type { Tracing } from "./tracing.ts";

/**
 * Every shared part of a running installation, as plain values. Only the code that wires a process names this type:
 * each role declares the parts and methods that it needs.
 */
export interface Installation extends Cluster {
  readonly policies: PolicyCache;
  readonly config: LiveConfig;
  readonly namespaces: Informer;
  readonly world: ClusterWorld;
  readonly evaluator: ClusterEvaluator;
  readonly identities: Identities;
  readonly events: EventRecorder;
  readonly results: ResultMetrics;
  /** Present under `--handover`. */
  readonly handover?: Handover;
  /** Present under `--enable-tracing`. */
  readonly tracing?: Tracing;
}

/**
 * Resolves once the policies, exceptions and configuration are loaded. `roles` are those that run in this process.
 * A command has none, and for it this rejects if the API server cannot be reached.
 */
export async function loadInstallation(
  cluster: Cluster,
  settings: ClusterSettings,
  roles: readonly RoleName[] = [],
): Promise<Installation> {
  const { client, names, informers, metrics, log } = cluster;
  if (settings.enablePolicyException && settings.exceptionNamespace.length === 0)
    log.warn("no PolicyException counts: --exception-namespace must name the namespaces whose exceptions do, or be *");
  await keepDiscoveryFresh(cluster, roles.length > 0);

  // The images role runs no policy, and may not read any.
  const evaluates = roles.length === 0 || roles.some((role) => role !== "images");
  const kinds = LOADED_KINDS.filter(({ group }) => evaluates && group !== KUBERNETES_GROUP);
  const policies = new PolicyCache(cluster, kinds, settings.enablePolicyException ? settings.exceptionNamespace : []);
  const namespaces = informers.followVital("namespaces", evaluates ? NAMESPACES : () => undefined);
  const config = new LiveConfig(cluster);
  const world = clusterWorld(cluster, settings);
  followMetricsConfig(cluster);
  await informers.synced();
  const eventWriters = roles.includes("admission") ? EVENT_WRITERS.few : EVENT_WRITERS.many;
  return {
    ...cluster,
    policies,
    config,
    namespaces,
    world,
    evaluator: new ClusterEvaluator({
      client,
      world,
      namespaces,
      config,
      allowNamespacedHttp: settings.allowHTTPInNamespacedPolicies,
    }),
    identities: new Identities(client, names, roles),
    events: new EventRecorder(client, settings, () => config.current, metrics, log, eventWriters),
    results: new ResultMetrics(metrics),
    handover: settings.handover ? new Handover(client, names) : undefined,
  };
}

const LOAD_TIMEOUT_MS = 30_000;

/** For a command, which must not wait for ever on a list that it may not read. */
export async function visitInstallation(cluster: Cluster, settings: ClusterSettings): Promise<Installation> {
  const installation = await Promise.race([
    loadInstallation(cluster, settings),
    sleep(LOAD_TIMEOUT_MS, cluster.signal),
  ]);
  if (installation) return installation;
  throw new UsageError("cannot load the cluster's policies, namespaces and configuration: may you list them?");
}
