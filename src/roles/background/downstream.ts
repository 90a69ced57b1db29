import { addressOf, ownerOf, POLICY_NAME_LABEL, triggerOf, unitKey } from "../../cluster/generated/provenance.ts";
import { summaryOf } from "../../cluster/generated/summary.ts";
import { typeKey } from "../../cluster/stored-objects.ts";
import { hasStatus } from "../../kube/errors.ts";
import type { Informer } from "../../kube/informer.ts";
import { CONFIG_MAPS } from "../../kube/resources.ts";
import { upsert } from "../../kube/upsert.ts";
import { type ApiResource, formatApiVersion, type GroupVersionResource } from "../../values/api-version.ts";
import { messageOf } from "../../values/errors.ts";
import { type JsonObject, stringAt } from "../../values/json.ts";
import { addMember, removeMember } from "../../values/multimap.ts";
import { keyOf, resourceVersionOf, uidOf } from "../../values/objects.ts";
import type { BackgroundDeps } from "./deps.ts";

type Deps = Pick<BackgroundDeps, "client" | "names" | "log" | "informers">;

/** `object` is absent after a delete, and `old` when the object is first seen. */
export type DownstreamListener = (object: JsonObject | undefined, old: JsonObject | undefined) => void;

const TYPES_KEY = "types";

export function unitOf(object: JsonObject | undefined): string | undefined {
  const policy = object && ownerOf(object);
  return policy && unitKey(policy, triggerOf(object));
}

/** A summary of each generated object of every type that a synchronised rule has made, by policy and trigger. */
export class Downstream {
  private readonly followed = new Map<string, Promise<void>>();
  private readonly byAddress = new Map<string, JsonObject>();
  private readonly byUnit = new Map<string, Set<string>>();
  private readonly held = new Map<string, Parameters<DownstreamListener>[]>();
  private readonly recorded = new Map<string, Promise<void>>();
  /** By address: our writes that no watch has shown yet, so that none would show their deletion after a gap. */
  private readonly unseen = new Map<string, { readonly type: string; readonly atMs: number }>();
  private readonly unlisted = new Set<string>();

  constructor(
    private readonly deps: Deps,
    private readonly signal: AbortSignal,
    private readonly listener: DownstreamListener,
    /** Told when a unit no longer holds an object, by our own write too. */
    private readonly onLetGo: (old: JsonObject, object: JsonObject | undefined) => void,
  ) {}

  /** False while the objects of some type could not be listed yet. */
  get isWhole(): boolean {
    return this.unlisted.size === 0;
  }

  all(): JsonObject[] {
    return [...this.byAddress.values()];
  }

  of(unit: string): JsonObject[] {
    return [...(this.byUnit.get(unit) ?? [])]
      .map((address) => this.at(address))
      .filter((object) => object !== undefined);
  }

  at(address: string): JsonObject | undefined {
    return this.byAddress.get(address);
  }

  /** Takes in the reply to a write of ours, which the watch would bring only later. */
  wrote(type: ApiResource, object: JsonObject): void {
    this.unseen.set(addressOf(object), { type: typeKey(type), atMs: performance.now() });
    this.store(addressOf(object), summaryOf(object));
  }

  /** Holds back the watch's news of an address while we write it, since the watch can outrun the reply. */
  async whileWriting<T>(address: string, write: () => Promise<T>): Promise<T> {
    if (this.held.has(address)) return write();
    const held: Parameters<DownstreamListener>[] = [];
    this.held.set(address, held);
    try {
      return await write();
    } finally {
      this.held.delete(address);
      for (const change of held) this.observe(...change);
    }
  }

  removed(object: JsonObject): void {
    if (uidOf(this.at(addressOf(object))) === uidOf(object)) this.store(addressOf(object), undefined);
  }

  /** Follows the types that earlier leaders recorded. A CEL policy's types show only when it runs. */
  async followRecorded(): Promise<void> {
    const { client, names } = this.deps;
    const keys =
      stringAt(await client.find(CONFIG_MAPS, names.namespace, names.generatedTypes), "data", TYPES_KEY)?.split("\n") ??
      [];
    for (const key of keys) this.recorded.set(key, Promise.resolve());
    await Promise.all(
      keys.map((key) =>
        this.follow({ group: key.split("/")[0] ?? "", resource: key.split("/")[1] ?? "", version: "" }),
      ),
    );
  }

  /** Follows a type, and records that before anything of it is generated. */
  async track(type: ApiResource): Promise<void> {
    const key = typeKey(type);
    if (!this.recorded.has(key)) this.recorded.set(key, this.record(key));
    try {
      await Promise.all([this.follow(type), this.recorded.get(key)]);
    } catch (error) {
      this.recorded.delete(key);
      throw error;
    }
  }

  /** Resolves once the type's objects are known, or a list has failed: one broken type must not hold up the rest. */
  follow(type: GroupVersionResource): Promise<void> {
    const key = typeKey(type);
    const ready = this.followed.get(key) ?? new Promise<void>((resolve) => this.startInformer(type, resolve));
    this.followed.set(key, ready);
    return ready;
  }

  private startInformer({ group, version, resource }: GroupVersionResource, onTried: () => void): void {
    const { client, informers, log } = this.deps;
    const type = typeKey({ group, resource });
    let warned = false;
    this.unlisted.add(type);
    const informer: Informer = informers.follow(
      () =>
        client.discovery.cached({ apiVersion: formatApiVersion({ group, version }), resource }) ??
        client.discovery.cached({ group, resource }),
      {
        labelSelector: POLICY_NAME_LABEL,
        pollsIfForbidden: true,
        transform: summaryOf,
        onListed: (startedMs) => {
          warned = false;
          this.unlisted.delete(type);
          this.dropUnlisted(type, informer, startedMs);
          onTried();
        },
        onError: (error) => {
          const isForbidden = hasStatus(error, 403);
          if (isForbidden) this.unlisted.delete(type);
          const problem = isForbidden
            ? "generated objects of this type are not kept in sync: listing them is not permitted"
            : "cannot follow generated objects of this type for now";
          if (!warned) log.warn({ type, error: messageOf(error) }, problem);
          warned = true;
          onTried();
        },
      },
      this.signal,
    );
    informer.onChange((object, old) => this.observe(object, old));
    // One that is stopped before its first list reports neither.
    void informer.synced.then(onTried);
  }

  private dropUnlisted(type: string, informer: Informer, listedFromMs: number): void {
    for (const [address, write] of this.unseen) {
      if (write.type !== type || write.atMs > listedFromMs) continue;
      this.unseen.delete(address);
      const known = this.at(address);
      if (known && !informer.byKey(keyOf(known))) this.observe(undefined, known);
    }
  }

  private async record(key: string): Promise<void> {
    const { client, names } = this.deps;
    await upsert(client, CONFIG_MAPS, { namespace: names.namespace, name: names.generatedTypes }, (stored) => {
      const keys = new Set([...(stringAt(stored, "data", TYPES_KEY)?.split("\n") ?? []), key]);
      return { metadata: { labels: names.managedLabels }, data: { [TYPES_KEY]: [...keys].sort().join("\n") } };
    });
  }

  private observe(object: JsonObject | undefined, old: JsonObject | undefined): void {
    const address = addressOf(object ?? old ?? {});
    const held = this.held.get(address);
    if (held) {
      held.push([object, old]);
      return;
    }
    const known = this.at(address);
    if (uidOf(object ?? old) === uidOf(known)) this.unseen.delete(address);
    // What we wrote or removed ourselves is already here.
    const isNews = object
      ? !(Number(resourceVersionOf(object)) <= Number(resourceVersionOf(known))) || !known
      : known && uidOf(known) === uidOf(old);
    if (!isNews) return;
    this.store(address, object);
    this.listener(object, known);
  }

  private store(address: string, object: JsonObject | undefined): void {
    const old = this.at(address);
    const before = unitOf(old);
    if (before) removeMember(this.byUnit, before, address);
    if (object) this.byAddress.set(address, object);
    else this.byAddress.delete(address);
    const unit = unitOf(object);
    if (unit) addMember(this.byUnit, unit, address);
    if (old && before && unit !== before) this.onLetGo(old, object);
  }
}
