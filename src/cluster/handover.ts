import type { KubeClient } from "../kube/client.ts";
import { isLeaseLive } from "../kube/leader-election.ts";
import { MUTATING_WEBHOOKS, UPDATE_REQUESTS, VALIDATING_WEBHOOKS } from "../kube/resources.ts";
import { KYVERNO, LABELS, Names, predecessorOf, type RoleName } from "../names.ts";
import { sleep } from "../support/timer.ts";
import type { ApiResource } from "../values/api-version.ts";
import { messageOf } from "../values/errors.ts";
import { type JsonObject, objectsAt, stringAt } from "../values/json.ts";
import { keyOf, labelOf, namespaceOf } from "../values/objects.ts";
import { matchesWildcard } from "../values/wildcard.ts";
import { ownRequests } from "./generated/provenance.ts";
import { rivalLeases } from "./rivals.ts";
import { RetryLater } from "./webhooks/review.ts";

/** Work at admission that only one of the two may do. */
export type Duty = "mutation" | "triggers";

/** Where Kyverno stands on a duty. A `silent` one is registered for it, and does not run. */
export type Standing = "serving" | "absent" | "silent";

/** API servers learn of a webhook configuration by a watch of their own. This long after a change, all have. */
const SETTLE_MS = 3_000;
const LOOK_INTERVAL_MS = 1_000;
/** A Pod that restarts gives up its Lease for a moment, which is no reason to take its work. */
const ABSENCE_MS = 15_000;
/** A Kyverno that has just come may lack rules, policies or endpoints, and so miss a trigger. */
const OVERLAP_MS = 15_000;

const THEIRS = new Names(KYVERNO, "");
const CHANGING = "Keelson and Kyverno are changing places: try again in a few seconds";
const SILENT =
  "Kyverno's webhooks are registered, but it does not run. Start it, or if it is uninstalled, run keelson init --adopt";

interface Sighting extends Readonly<Record<Duty, Standing>> {
  readonly namespace: string;
  /** It has been registered, and has run, for long enough to hear of every trigger. */
  readonly isEstablished: boolean;
}

/** A webhook configuration, if it has a rule. */
async function registered(client: KubeClient, type: ApiResource, name: string): Promise<JsonObject | undefined> {
  const configuration = await client.find(type, "", name, { urgent: true });
  const hasRules = objectsAt(configuration, "webhooks").some((webhook) => objectsAt(webhook, "rules").length > 0);
  return hasRules ? configuration : undefined;
}

/** Reads Kyverno's webhook configurations and its admission Lease, past any cache. */
export async function standingOfKyverno(client: KubeClient): Promise<Sighting> {
  const [mutates, validates, leases] = await Promise.all([
    registered(client, MUTATING_WEBHOOKS, THEIRS.mutatingWebhooks("resource")),
    registered(client, VALIDATING_WEBHOOKS, THEIRS.validatingWebhooks("resource")),
    rivalLeases(client, "admission"),
  ]);
  const live = leases.find((lease) => isLeaseLive(lease, Date.now()));
  const standing = (configuration?: JsonObject): Standing => (!configuration ? "absent" : live ? "serving" : "silent");
  const triggers = standing(mutates ?? validates);
  const isNew = [
    stringAt(live, "spec", "acquireTime"),
    ...[mutates, validates].map((configuration) => stringAt(configuration, "metadata", "creationTimestamp")),
  ].some((time) => Date.now() - Date.parse(time ?? "") < OVERLAP_MS);
  return {
    mutation: standing(mutates),
    triggers,
    namespace: namespaceOf(live),
    isEstablished: triggers === "serving" && !isNew,
  };
}

/** Whether this installation has queued a trigger that Kyverno may not have heard of. */
export async function hasOwedRequests(client: KubeClient, names: Names): Promise<boolean> {
  const { namespace, labelSelector } = ownRequests(names);
  const selection = { namespace, labelSelector: `${labelSelector},${LABELS.spare}!=true`, metadataOnly: true };
  for await (const { items } of client.pages(UPDATE_REQUESTS, selection)) if (items.length > 0) return true;
  return false;
}

/** Names the Lease by which Kyverno or Eraser has lately run a role, if it has. */
export async function predecessorLease(client: KubeClient, role: RoleName): Promise<string | undefined> {
  const isRecent = (lease: JsonObject): boolean =>
    isLeaseLive(lease, Date.now()) || Date.now() - Date.parse(stringAt(lease, "spec", "renewTime") ?? "") < ABSENCE_MS;
  const lease = (await rivalLeases(client, role)).find(isRecent);
  return lease && `${predecessorOf(role).product} holds the Lease ${keyOf(lease)}`;
}

/** The UpdateRequests that Kyverno has queued, and that nobody has served. */
export async function* kyvernosPending(client: KubeClient, signal?: AbortSignal): AsyncGenerator<JsonObject> {
  const isPending = (request: JsonObject): boolean =>
    (labelOf(request, LABELS.managedBy) ?? KYVERNO) === KYVERNO &&
    !["Completed", "Skip"].includes(stringAt(request, "status", "state") ?? "");
  for await (const { items } of client.pages(UPDATE_REQUESTS, { signal, allowInconsistent: true }))
    yield* items.filter(isPending);
}

/** Under `--handover`: which work is still, or again, Kyverno's or Eraser's. */
export class Handover {
  private readonly known = new Map<Duty, { readonly standing: Standing; readonly sinceMs: number }>();
  private kyvernoNamespace = "";
  private isEstablished = false;
  private next?: Promise<void>;
  private previous: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly client: KubeClient,
    private readonly names: Names,
  ) {}

  /** Whether, at the last look, Kyverno could be relied on to queue each trigger. */
  get kyvernoHearsTriggers(): boolean {
    return this.isEstablished;
  }

  /** False until Kyverno has been watched for long enough to answer for a request. */
  get hasSettled(): boolean {
    return [...this.known.values()].some(({ sinceMs }) => performance.now() - sinceMs >= SETTLE_MS);
  }

  /** Keeps looking, so that a change has settled by the time that a request comes. */
  async watch(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      // A request that meets the same failure reports it.
      await this.look().catch(() => undefined);
      await sleep(LOOK_INTERVAL_MS, signal);
    }
  }

  /**
   * Whether the API server also sends Kyverno a request that it has just sent here. Rejects with RetryLater while
   * that could be either way.
   */
  async isKyvernos(duty: Duty): Promise<boolean> {
    await this.look().catch((error: unknown) => {
      throw new RetryLater(`cannot tell whether Kyverno still runs: ${messageOf(error)}`);
    });
    const known = this.known.get(duty);
    if (!known || performance.now() - known.sinceMs < SETTLE_MS) throw new RetryLater(CHANGING);
    if (known.standing === "silent") throw new RetryLater(SILENT);
    return known.standing === "serving";
  }

  isKyvernosBackground(username: string | undefined): boolean {
    // The account is named after the release.
    return matchesWildcard(`system:serviceaccount:${this.kyvernoNamespace}:*background-controller`, username ?? "");
  }

  /** Says who else does a role's work, if anyone does. */
  async holderOf(role: RoleName): Promise<string | undefined> {
    const holder = await predecessorLease(this.client, role);
    if (!holder || role !== "background") return holder;
    // Its background controller hears of triggers only through its webhooks.
    const { triggers, isEstablished } = await standingOfKyverno(this.client);
    if (triggers === "silent") throw new Error(SILENT);
    return isEstablished && !(await hasOwedRequests(this.client, this.names)) ? holder : undefined;
  }

  /** A look that begins after this call. Callers that wait share one. */
  private look(): Promise<void> {
    this.next ??= this.previous.then(async () => {
      this.next = undefined;
      const { namespace, isEstablished, ...standings } = await standingOfKyverno(this.client);
      this.isEstablished = isEstablished;
      this.kyvernoNamespace = namespace || this.kyvernoNamespace;
      for (const duty of ["mutation", "triggers"] as const)
        if (this.known.get(duty)?.standing !== standings[duty])
          this.known.set(duty, { standing: standings[duty], sinceMs: performance.now() });
    });
    this.previous = this.next.catch(() => undefined);
    return this.next;
  }
}
