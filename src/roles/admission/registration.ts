import { configurationUnder } from "../../cluster/pauses.ts";
import type { Endpoint, WebhookConfiguration } from "../../cluster/webhooks/endpoint.ts";
import type { PolicyFacts } from "../../engine/facts.ts";
import type { WebhookStage } from "../../engine/kinds.ts";
import { CEL_GROUP, LEGACY_GROUP, POLICY_KINDS, WEBHOOK_FAMILIES } from "../../engine/kinds.ts";
import type { CompiledPolicy } from "../../engine/policy.ts";
import { hasStatus } from "../../kube/errors.ts";
import type { ValidatingPurpose } from "../../names.ts";
import { forEachConcurrently } from "../../support/concurrently.ts";
import { sleep } from "../../support/timer.ts";
import { messageOf } from "../../values/errors.ts";
import { type JsonObject, objectAt, objectsAt } from "../../values/json.ts";
import { withBootstrapExclusion } from "./bootstrap.ts";
import type { AdmissionDeps } from "./deps.ts";
import type { AdmissionHooks } from "./hooks.ts";
import { PROTECTION_PATH, protectionWebhook } from "./protection.ts";
import { describeWebhook, type WebhookContext } from "./resource-webhooks.ts";
import type { Routes } from "./routes.ts";
import type { AdmissionSettings } from "./settings.ts";
import { groupPolicies, type Placement, placementsOf, type WebhookGroup } from "./webhook-groups.ts";
import { configurationType, type WebhookRegistry } from "./webhook-registry.ts";
import { fitWebhooks, MAX_CONFIGURATION_BYTES } from "./webhook-size.ts";

type Deps = Pick<AdmissionDeps, "client" | "names" | "policies" | "config" | "identities">;

export interface RegistrationParts {
  readonly deps: Deps;
  readonly endpoint: Endpoint;
  readonly registry: WebhookRegistry;
  readonly routes: Routes;
  readonly hooks: AdmissionHooks;
  readonly settings: AdmissionSettings;
}

export const CHECK_PATHS = {
  policy: "policyvalidate",
  exception: "exceptionvalidate",
  globalContext: "globalcontextvalidate",
} as const;

/** API servers learn of a configuration by a watch of their own, a moment after it is stored. */
const PROPAGATION_MS = 100;
const REFUSED = [400, 403, 422];
/** A platform's rules can change, so a policy whose webhook it refused is tried again. */
const RETRY_REFUSED_MS = 60_000;
const MIN_CONFIGURATION_BYTES = 50_000;
const STAGES: readonly WebhookStage[] = ["validate", "mutate"];

interface Outcome {
  readonly problem?: string;
}

/** What is known of one stage's resource configuration. */
class StageState {
  /** Policies that were in it, or needed no place in it, when it was last stored. */
  readonly registered = new WeakSet<PolicyFacts>();
  /** Policies that are left out, each with the API server's objection to its webhook. */
  readonly objections = new Map<PolicyFacts, string>();
  /** Policies that have had a dry run lately. */
  asked = new WeakSet<PolicyFacts>();
  askedAtMs = 0;
  /** Why the whole of it was last refused. */
  refusal?: string;
  maxBytes = MAX_CONFIGURATION_BYTES;
}

function isTooLarge(error: unknown): boolean {
  return hasStatus(error, 413) || (hasStatus(error, 500) && /too large|larger than max/.test(error.message));
}

/** Keeps the webhook configurations as narrow as the policies allow. */
export class Registration {
  /** Policies whose webhooks have been seen to, each with the cause if one is not in place. */
  private readonly outcomes = new WeakMap<PolicyFacts, Outcome>();
  private readonly stages = { validate: new StageState(), mutate: new StageState() };
  /** CEL policies whose conditions the API server cannot compile, and that Keelson alone evaluates. */
  private readonly unconditional = new WeakSet<PolicyFacts>();

  constructor(private readonly parts: RegistrationParts) {}

  /** Absent until the policy's webhooks have been seen to. */
  outcomeOf(policy: PolicyFacts): Outcome | undefined {
    return this.outcomes.get(policy);
  }

  /** `onSettled` is told of each policy that has a new outcome. For the leader. */
  maintain(signal: AbortSignal, onSettled: (policy: PolicyFacts) => void): Promise<void> {
    const { deps, registry, routes, hooks } = this.parts;
    return registry.maintain(
      "webhooks",
      signal,
      (againIn) => this.reconcile(onSettled, againIn),
      (wake) => {
        deps.policies.onPolicy(signal, (policy, old) => {
          if (policy?.compiled !== old?.compiled) wake();
        });
        deps.client.discovery.onChange(wake, signal);
        hooks.delegationChanged = () => {
          routes.invalidate();
          wake();
        };
      },
    );
  }

  /** Asks the API server, by a dry run, whether it would accept this policy's webhooks. Gives its objection. */
  async objectionTo(policy: CompiledPolicy, stage?: WebhookStage): Promise<string | undefined> {
    const placed = (facts: PolicyFacts): Placement[] =>
      this.placementsOf(facts).filter(({ family }) => !stage || family.stage === stage);
    for (const group of groupPolicies([policy], placed, this.parts.settings.webhookTimeout)) {
      let objection = await this.dryRun(group, true);
      if (objection && group.fineGrained && policy.facts.dialect === "cel") {
        this.unconditional.add(policy.facts);
        objection = await this.dryRun(group, false);
      }
      // Where even an empty configuration is refused, the fault is not the policy's.
      if (objection && !(await this.refusalOf(group.family.stage, []))) return objection;
    }
    return undefined;
  }

  placementsOf(policy: PolicyFacts): Placement[] {
    const { deps, settings } = this.parts;
    return placementsOf(policy, { ...settings, installation: deps.names.installation });
  }

  private get context(): WebhookContext {
    const { deps, endpoint } = this.parts;
    return {
      config: deps.config.current,
      served: deps.client.discovery.resources,
      clientConfig: (path) => endpoint.clientConfig(path),
    };
  }

  private async dryRun(group: WebhookGroup, withConditions: boolean): Promise<string | undefined> {
    const { stage } = group.family;
    // Without the ConfigMap's part, so that a mistake there is not blamed on a policy.
    const config = {
      ...this.parts.deps.config.current,
      matchConditions: [],
      namespaceSelector: {},
      objectSelector: {},
    };
    const webhook = describeWebhook(group, { ...this.context, config }, withConditions);
    const refusal = webhook && (await this.refusalOf(stage, [this.sparingBootstrap(webhook)]));
    return refusal && `the API server refuses its webhook: ${refusal.replaceAll("webhooks[0].", "")}`;
  }

  private async refusalOf(stage: WebhookStage, webhooks: readonly JsonObject[]): Promise<string | undefined> {
    const { deps, registry } = this.parts;
    const mutating = stage === "mutate";
    const trial = registry.render({ mutating, name: `${deps.names.installation}-dry-run`, webhooks });
    try {
      await deps.client.create(configurationType(mutating), trial, { dryRun: true });
      return undefined;
    } catch (error) {
      if (!hasStatus(error, ...REFUSED)) throw error;
      return error.message.replace(/^.*? is invalid: /, "");
    }
  }

  /** Sees to every configuration, whatever becomes of the others, and then rejects if one failed. */
  private async reconcile(onSettled: (policy: PolicyFacts) => void, againIn: (delayMs: number) => void): Promise<void> {
    const { deps, registry, routes, hooks, settings } = this.parts;
    const { policies } = deps.policies.snapshot;
    const { groups } = routes;
    const others = settings.shadow
      ? []
      : [...hooks.configurations.map((describe) => describe()), ...this.checkConfigurations()];
    const failures: string[] = [];
    const attempt = (name: string, work: Promise<boolean>): Promise<boolean> =>
      work.catch((error: unknown) => {
        failures.push(`${name}: ${messageOf(error)}`);
        return false;
      });
    let changed = false;
    for (const stage of STAGES)
      if (await attempt(this.nameOf(stage), this.registerStage(stage, policies, groups))) changed = true;
    for (const configuration of others) await attempt(configuration.name, registry.register(configuration));
    if (!deps.config.uninstalling) {
      if (changed) await sleep(PROPAGATION_MS);
      for (const { facts } of policies) if (this.settle(facts)) onSettled(facts);
    }
    if (STAGES.some((stage) => this.stages[stage].objections.size > 0)) againIn(RETRY_REFUSED_MS);
    if (failures.length > 0) throw new Error(failures.join("; "));
  }

  /** Says whether the policy has a new outcome. A passing failure gives it none. */
  private settle(policy: PolicyFacts): boolean {
    const missing = STAGES.filter(
      (stage) =>
        !this.stages[stage].registered.has(policy) &&
        this.placementsOf(policy).some(({ family }) => family.stage === stage),
    ).map((stage) => this.stages[stage]);
    const problem = missing.map(({ objections, refusal }) => objections.get(policy) ?? refusal).find(Boolean);
    const known = this.outcomes.get(policy);
    if ((missing.length > 0 && !problem) || (known && known.problem === problem)) return false;
    this.outcomes.set(policy, { problem });
    return true;
  }

  /** Says whether the stored configuration changed. */
  private async registerStage(
    stage: WebhookStage,
    policies: readonly CompiledPolicy[],
    groups: readonly WebhookGroup[],
  ): Promise<boolean> {
    const state = this.stages[stage];
    const current = new Set(policies.map(({ facts }) => facts));
    for (const policy of state.objections.keys()) if (!current.has(policy)) state.objections.delete(policy);
    if (performance.now() - state.askedAtMs >= RETRY_REFUSED_MS) {
      state.objections.clear();
      state.asked = new WeakSet();
    }
    for (let hasAsked = false; ; ) {
      try {
        const changed = await this.parts.registry.register(this.resourceConfiguration(stage, groups));
        state.refusal = undefined;
        for (const policy of current) if (!state.objections.has(policy)) state.registered.add(policy);
        return changed;
      } catch (error) {
        if (isTooLarge(error) && state.maxBytes > MIN_CONFIGURATION_BYTES) {
          state.maxBytes /= 2;
          continue;
        }
        if (!isTooLarge(error) && !hasStatus(error, ...REFUSED)) throw error;
        state.refusal = `the API server refuses the configuration ${this.nameOf(stage)}: ${messageOf(error)}`;
        if (hasAsked || (await this.refusalOf(stage, []))) throw error;
      }
      hasAsked = true;
      await this.findObjections(stage, policies);
    }
  }

  /** One policy's bad webhook must not hold up the others'. */
  private async findObjections(stage: WebhookStage, policies: readonly CompiledPolicy[]): Promise<void> {
    const state = this.stages[stage];
    const suspects = policies.filter(({ facts }) => !state.registered.has(facts) && !state.asked.has(facts));
    await forEachConcurrently(suspects, 4, async (policy) => {
      const objection = await this.objectionTo(policy, stage);
      state.asked.add(policy.facts);
      state.askedAtMs = performance.now();
      if (objection) state.objections.set(policy.facts, objection);
    });
  }

  private nameOf(stage: WebhookStage): string {
    const { names } = this.parts.deps;
    return stage === "mutate" ? names.mutatingWebhooks("resource") : names.validatingWebhooks("resource");
  }

  private sparingBootstrap(webhook: JsonObject): JsonObject {
    const { deps, settings } = this.parts;
    return withBootstrapExclusion(webhook, deps.names.installation, settings.excludeBootstrapResources);
  }

  private resourceConfiguration(stage: WebhookStage, groups: readonly WebhookGroup[]): WebhookConfiguration {
    const { deps, settings } = this.parts;
    const mutating = stage === "mutate";
    const name = this.nameOf(stage);
    if (!settings.autoUpdateWebhooks)
      return { mutating, name, webhooks: this.manualWebhooks(stage, name).map((one) => this.sparingBootstrap(one)) };
    const { context } = this;
    const { objections, maxBytes } = this.stages[stage];
    const { namespaceSelector, objectSelector } = context.config;
    const accepted = groups
      .filter(({ family }) => family.stage === stage)
      .map((group) => ({ ...group, policies: group.policies.filter(({ facts }) => !objections.has(facts)) }))
      .filter(({ policies }) => policies.length > 0);
    const webhooks = fitWebhooks(accepted, {
      maxBytes,
      installation: deps.names.installation,
      commonSelectors: { namespaceSelector, objectSelector },
      describe: (group) => {
        const webhook = describeWebhook(
          group,
          context,
          !group.policies.some(({ facts }) => this.unconditional.has(facts)),
        );
        return webhook && this.sparingBootstrap(webhook);
      },
    });
    if (!mutating && settings.protectManagedResources && !settings.shadow) {
      const common = this.common(`protect.${deps.names.installation}.svc`, `/${PROTECTION_PATH}`);
      webhooks.push(this.sparingBootstrap({ ...common, ...protectionWebhook(deps, settings) }));
    }
    return { mutating, name, webhooks };
  }

  /** Whatever is stored, with a current CA. With nothing stored, webhooks on everything for the operator to narrow. */
  private manualWebhooks(stage: WebhookStage, name: string): JsonObject[] {
    const { deps, endpoint, registry, settings } = this.parts;
    const stored = objectsAt(configurationUnder(false, registry.stored(name) ?? {}), "webhooks");
    const { caBundle = "" } = endpoint.clientConfig("/");
    if (stored.length > 0)
      return stored.map((webhook) => ({
        ...webhook,
        clientConfig: { ...objectAt(webhook, "clientConfig"), caBundle },
      }));
    return WEBHOOK_FAMILIES.filter((family) => family.stage === stage).map((family) => {
      const failurePolicy =
        family.neverBlocks || settings.shadow || settings.forceFailurePolicyIgnore ? "Ignore" : "Fail";
      return {
        ...this.common(`${family.label}.${deps.names.installation}.svc-${failurePolicy.toLowerCase()}`, family.path),
        failurePolicy,
        namespaceSelector: deps.config.current.namespaceSelector,
        rules: [
          {
            apiGroups: ["*"],
            apiVersions: ["*"],
            resources: ["*/*"],
            operations: stage === "mutate" ? ["CREATE", "UPDATE"] : ["*"],
          },
        ],
      };
    });
  }

  private common(name: string, path: string): JsonObject {
    const { endpoint, settings } = this.parts;
    return {
      name,
      admissionReviewVersions: ["v1"],
      clientConfig: endpoint.clientConfig(path),
      sideEffects: "NoneOnDryRun",
      timeoutSeconds: settings.webhookTimeout,
    };
  }

  /** The webhooks that check policies, exceptions and global context entries. Deleting one is never blocked. */
  private checkConfigurations(): WebhookConfiguration[] {
    const { names } = this.parts.deps;
    const rule = (group: string, resources: readonly string[]): JsonObject => ({
      apiGroups: [group],
      apiVersions: ["*"],
      resources,
      operations: ["CREATE", "UPDATE"],
    });
    const policiesOf = (group: string): JsonObject =>
      rule(
        group,
        POLICY_KINDS.filter((kind) => kind.group === group).map(({ resource }) => resource),
      );
    const configuration = (
      purpose: ValidatingPurpose,
      name: string,
      path: string,
      rules: readonly JsonObject[],
    ): WebhookConfiguration => ({
      mutating: false,
      name: names.validatingWebhooks(purpose),
      webhooks: [{ ...this.common(name, `/${path}`), failurePolicy: "Fail", rules }],
    });
    const host = names.serviceHost("admission");
    return [
      configuration("exception", host, CHECK_PATHS.exception, [rule(LEGACY_GROUP, ["policyexceptions"])]),
      configuration("cel-exception", host, CHECK_PATHS.exception, [rule(CEL_GROUP, ["policyexceptions"])]),
      configuration("global-context", host, CHECK_PATHS.globalContext, [rule(LEGACY_GROUP, ["globalcontextentries"])]),
      configuration("policy", `validate-policy.${names.installation}.svc`, CHECK_PATHS.policy, [
        policiesOf(LEGACY_GROUP),
        policiesOf(CEL_GROUP),
      ]),
    ];
  }
}
