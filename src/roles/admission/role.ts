import { takeTurns } from "../../cluster/turns.ts";
import type { Endpoint } from "../../cluster/webhooks/endpoint.ts";
import { reviewHandler } from "../../cluster/webhooks/review.ts";
import type { PolicyFacts } from "../../engine/facts.ts";
import { type Identity, identityOf, policyKey, WEBHOOK_FAMILIES } from "../../engine/kinds.ts";
import { Emitter } from "../../support/emitter.ts";
import { sleep } from "../../support/timer.ts";
import { nameOf } from "../../values/objects.ts";
import type { Role } from "../role.ts";
import { DenialRecorder } from "./denials.ts";
import type { AdmissionDeps } from "./deps.ts";
import { reportGlobalContext } from "./global-context-status.ts";
import type { AdmissionHooks } from "./hooks.ts";
import { PauseWatch } from "./pause-watch.ts";
import { checkException, checkGlobalContext, checkPolicy } from "./policy-checks.ts";
import { measurePolicies } from "./policy-metrics.ts";
import { policyStatusQueue } from "./policy-status.ts";
import { PROTECTION_PATH, protect } from "./protection.ts";
import { CHECK_PATHS, Registration } from "./registration.ts";
import { ResourceHandler } from "./resource-handler.ts";
import { RoleBindings } from "./role-bindings.ts";
import { prefixesOf, Routes } from "./routes.ts";
import type { AdmissionSettings } from "./settings.ts";
import { ShadowRecorder } from "./shadow.ts";
import { WebhookRegistry } from "./webhook-registry.ts";

const STALENESS_CHECK_MS = 250;
/** A configuration that is still missing this long after the first was stored has been refused. */
const REGISTRATION_MS = 5_000;

interface LeaderParts {
  readonly deps: AdmissionDeps;
  readonly registration: Registration;
  readonly hooks: AdmissionHooks;
  readonly settings: AdmissionSettings;
  readonly pauses: PauseWatch;
}

/** Keeps the statuses of policies, and what is derived from policies, up to date. */
async function maintainPolicies(
  { deps, registration, hooks, settings, pauses }: LeaderParts,
  settled: Emitter<[PolicyFacts]>,
  signal: AbortSignal,
): Promise<void> {
  // Two queues, so that no number of tenants' policies keeps a cluster policy from turning ready.
  const [cluster, tenants] = [
    policyStatusQueue(deps, registration, settings),
    policyStatusQueue(deps, registration, settings),
  ];
  const update = (policy: Identity): void => (policy.namespace ? tenants : cluster).add(policyKey(policy));
  settled.on(update, signal);
  deps.policies.onPolicy(signal, (policy) => {
    if (policy) update(identityOf(policy.document));
  });
  await Promise.all([
    cluster.run(signal),
    tenants.run(signal),
    reportGlobalContext(deps, signal),
    ...hooks.leaderTasks.map((task) => task(signal, pauses)),
  ]);
}

/** The admission role: every replica answers webhooks, and the leader registers them and writes statuses. */
export async function createAdmissionRole(
  deps: AdmissionDeps,
  endpoint: Endpoint,
  hooks: AdmissionHooks,
  settings: AdmissionSettings,
): Promise<Role> {
  const { names, policies, handover, signal: life } = deps;
  const bindings = new RoleBindings(deps);
  const pauses = new PauseWatch(deps);
  const registry = new WebhookRegistry(deps, endpoint, pauses);
  const routes = new Routes(
    policies,
    { ...settings, installation: names.installation },
    (policy) => hooks.delegations.some((test) => test(policy)),
    life,
  );
  const registration = new Registration({ deps, endpoint, registry, routes, hooks, settings });
  hooks.delegationChanged = () => routes.invalidate();
  registry.onChange(life, (name) => {
    if (name === names.validatingWebhooks("resource")) routes.endHandovers();
  });
  measurePolicies(deps);
  // Loaded ahead of the first request that reads them.
  const { globalContext } = deps.world;
  globalContext.entries.onChange((entry) => globalContext.stateOf(nameOf(entry)));
  await deps.informers.synced();

  // A healthy replica checks on a timer, so that a request costs no walk over its informers.
  let stale: string | undefined;
  const recorder = settings.shadow ? new ShadowRecorder(deps) : undefined;
  const denials = new DenialRecorder(deps);
  const handler = new ResourceHandler({
    pauses,
    denials,
    recorder,
    deps,
    routes,
    bindings,
    hooks,
    settings,
    staleness: () => stale && deps.informers.staleness(),
  });
  for (const prefix of WEBHOOK_FAMILIES.flatMap(prefixesOf)) endpoint.route(prefix.split("/")[1] ?? "", handler.handle);
  endpoint.route(
    CHECK_PATHS.policy,
    reviewHandler((request) => checkPolicy(request, deps, { registration, hooks, settings })),
  );
  endpoint.route(
    CHECK_PATHS.exception,
    reviewHandler((request) => checkException(request, deps, settings)),
  );
  endpoint.route(CHECK_PATHS.globalContext, reviewHandler(checkGlobalContext));
  endpoint.route(
    PROTECTION_PATH,
    reviewHandler((request) => protect(request, deps)),
  );

  const lastRegistered = settings.shadow ? names.mutatingWebhooks("resource") : names.validatingWebhooks("policy");
  let registered = false;
  let begunAtMs: number | undefined;
  return {
    async run(signal) {
      const beside = [handover?.watch(signal), recorder?.run(signal), denials.run(signal)];
      while (!signal.aborted) {
        stale = deps.informers.staleness();
        await sleep(STALENESS_CHECK_MS, signal);
      }
      await Promise.all(beside);
    },
    async lead(signal) {
      if (settings.shadow) return registration.maintain(signal, () => undefined);
      pauses.announceLapses(signal);
      const settled = new Emitter<[PolicyFacts]>();
      const maintain = (turn: AbortSignal): Promise<void> =>
        maintainPolicies({ deps, registration, hooks, settings, pauses }, settled, turn);
      await Promise.all([
        registration.maintain(signal, (policy) => settled.emit(policy)),
        // Two writers of a policy's status would undo each other without end.
        handover
          ? takeTurns(
              deps.log,
              {
                holder: () => handover.holderOf("admission"),
                turn: (holder, turn) => (holder ? undefined : maintain(turn)),
              },
              signal,
            )
          : maintain(signal),
      ]);
    },
    whyNotReady() {
      if (!registered && handover?.hasSettled === false) return "looking for Kyverno";
      if (registry.hasAny) begunAtMs ??= performance.now();
      registered ||=
        registry.stored(lastRegistered) !== undefined ||
        (begunAtMs !== undefined && performance.now() - begunAtMs > REGISTRATION_MS);
      return registered ? undefined : "the webhooks are not registered yet";
    },
  };
}
