import { readJson, readReference, readRequester, requesterJson, unitKey } from "../../cluster/generated/provenance.ts";
import { digestOf } from "../../cluster/generated/rules.ts";
import type { Informers } from "../../cluster/informers.ts";
import { patiently } from "../../cluster/patience.ts";
import { OPERATIONS } from "../../engine/request.ts";
import type { Selection } from "../../kube/client.ts";
import { isNotFound } from "../../kube/errors.ts";
import { CONFIG_MAPS } from "../../kube/resources.ts";
import { LABELS } from "../../names.ts";
import { type Json, type JsonObject, numberAt, objectAt, objectsAt, stringAt, stringsAt } from "../../values/json.ts";
import { canonicalJson } from "../../values/json-text.ts";
import { nameOf, type Reference } from "../../values/objects.ts";
import type { Debt } from "./debts.ts";
import type { BackgroundDeps } from "./deps.ts";

type Deps = Pick<BackgroundDeps, "client" | "names" | "log">;

/** What one policy owes one trigger. */
export type Claim = {
  readonly policy: string;
  /** A policy that is deleted and made again owes nothing for the triggers of the first. */
  readonly policyUid: string;
  readonly trigger: Reference;
  readonly debts: readonly Debt[];
};

/** A page is rewritten whole in etcd, so all are filled this far before any grows further. */
const ROOMY_BYTES = 48 * 1024;
const MAX_PAGE_BYTES = 900 * 1024;
const KEY_LENGTH = 24;

function readDebt(value: JsonObject): Debt[] {
  const operation = OPERATIONS.find((known) => known === value.operation);
  const requester = readRequester(objectAt(value, "requester"));
  const basis = {
    generation: numberAt(value, "basis", "generation") ?? 0,
    trigger: stringAt(value, "basis", "trigger") ?? "",
  };
  const rest = {
    ...(requester && { requester }),
    ...(value.addresses !== undefined && { addresses: stringsAt(value, "addresses") }),
  };
  return operation ? [{ rule: stringAt(value, "rule") ?? "", operation, basis, ...rest }] : [];
}

function writeClaim({ debts, ...claim }: Claim): string {
  const stored = debts.map(({ requester, ...debt }) => ({
    ...debt,
    ...(requester && { requester: requesterJson(requester) }),
  }));
  return canonicalJson({ ...claim, debts: stored });
}

function readClaim(text: string | undefined): Claim | undefined {
  const value = readJson(text);
  const policy = stringAt(value, "policy");
  if (!policy) return undefined;
  return {
    policy,
    policyUid: stringAt(value, "policyUid") ?? "",
    trigger: readReference(objectAt(value, "trigger")),
    debts: objectsAt(value, "debts").flatMap(readDebt),
  };
}

/** One ConfigMap of the ledger. Changes made while it is being written go out together. */
class Page {
  readonly entries = new Map<string, string>();
  bytes = 0;
  private readonly unsaved = new Set<string>();
  private writing: Promise<void> = Promise.resolve();
  private next?: Promise<void>;

  constructor(
    private readonly deps: Deps,
    readonly name: string,
    private readonly signal: AbortSignal,
  ) {}

  /** Takes in what is stored already. */
  hold(key: string, text: string | undefined): void {
    const sizeOf = (entry: string | undefined): number => (entry ? KEY_LENGTH + Buffer.byteLength(entry) : 0);
    this.bytes += sizeOf(text) - sizeOf(this.entries.get(key));
    if (text) this.entries.set(key, text);
    else this.entries.delete(key);
  }

  change(key: string, text: string | undefined): void {
    this.hold(key, text);
    this.unsaved.add(key);
  }

  /** For a page that someone has deleted. */
  restore(): Promise<void> {
    for (const key of this.entries.keys()) this.unsaved.add(key);
    return this.save();
  }

  /** Resolves once every change so far is stored. */
  save(): Promise<void> {
    const start = (): Promise<void> => {
      this.next = undefined;
      this.writing = this.write();
      return this.writing;
    };
    this.next ??= this.writing.then(start, start);
    return this.next;
  }

  private async write(): Promise<void> {
    const { client, names } = this.deps;
    const keys = [...this.unsaved];
    if (keys.length === 0) return;
    this.unsaved.clear();
    const data = Object.fromEntries(keys.map((key) => [key, this.entries.get(key) ?? null]));
    const options = { signal: this.signal, metadataOnly: true };
    const metadata = { namespace: names.namespace, name: this.name, labels: pageLabels(this.deps) };
    try {
      await client.patch(CONFIG_MAPS, names.namespace, this.name, { metadata, data }, options).catch((error) => {
        if (!isNotFound(error)) throw error;
        const page = { apiVersion: "v1", kind: "ConfigMap", metadata, data: Object.fromEntries(this.entries) };
        return client.create(CONFIG_MAPS, page, options);
      });
    } catch (error) {
      for (const key of keys) this.unsaved.add(key);
      throw error;
    }
  }
}

function pageLabels({ names }: Deps): JsonObject {
  return { ...names.managedLabels, [LABELS.ledger]: names.installation };
}

/** The durable record of what synchronised rules owe, which outlives both the generated objects and the leader. */
export class Ledger {
  private readonly pages: readonly Page[];
  /** By key. A removed claim keeps its page until the removal is stored. */
  private readonly homes = new Map<string, Page>();

  constructor(
    private readonly deps: Deps,
    private readonly signal: AbortSignal,
  ) {
    this.pages = deps.names.ledgerPages.map((name) => new Page(deps, name, signal));
  }

  private get selection(): Selection {
    const { namespace, installation } = this.deps.names;
    return { namespace, labelSelector: `${LABELS.ledger}=${installation}` };
  }

  /** Writes a page again whenever it is deleted. */
  guard(informers: Informers): void {
    const { signal } = this;
    informers.follow(CONFIG_MAPS, { ...this.selection, metadataOnly: true }, signal).onChange((stored, old) => {
      const page = stored ? undefined : this.pages.find(({ name }) => name === nameOf(old));
      if (page) void patiently({ log: this.deps.log, signal }, "cannot restore the ledger", () => page.restore());
    });
  }

  async load(): Promise<void> {
    for await (const { items } of this.deps.client.pages(CONFIG_MAPS, {
      ...this.selection,
      pageSize: 8,
      signal: this.signal,
    }))
      for (const stored of items) {
        const page = this.pages.find(({ name }) => name === nameOf(stored));
        for (const [key, text] of Object.entries(objectAt(stored, "data") ?? {})) if (page) this.take(page, key, text);
      }
  }

  *claims(): Generator<Claim> {
    for (const [key, page] of this.homes) {
      const claim = readClaim(page.entries.get(key));
      if (claim) yield claim;
    }
  }

  get(unit: string): Claim | undefined {
    const key = digestOf(unit, KEY_LENGTH);
    return readClaim(this.homes.get(key)?.entries.get(key));
  }

  /** Resolves once the claim is stored. One without debts is removed. */
  async set(unit: string, claim: Claim | undefined): Promise<void> {
    const key = digestOf(unit, KEY_LENGTH);
    const text = claim?.debts.length ? writeClaim(claim) : undefined;
    const page = this.homes.get(key) ?? (text && this.roomFor(text));
    if (!page) return;
    this.homes.set(key, page);
    if (page.entries.get(key) !== text) page.change(key, text);
    await page.save();
    if (!text) this.homes.delete(key);
  }

  private take(page: Page, key: string, text: Json): void {
    const claim = typeof text === "string" ? readClaim(text) : undefined;
    const isSound = claim && digestOf(unitKey(claim.policy, claim.trigger), KEY_LENGTH) === key;
    if (!isSound) this.deps.log.warn({ configMap: page.name, key }, "dropping a damaged entry of the ledger");
    // A leader that had lost its Lease may have put a claim on a second page.
    if (!isSound || (this.homes.get(key) ?? page) !== page) page.change(key, undefined);
    else {
      page.hold(key, String(text));
      this.homes.set(key, page);
    }
  }

  private roomFor(text: string): Page {
    const page =
      this.pages.find(({ bytes }) => bytes < ROOMY_BYTES) ??
      this.pages.reduce((least, each) => (each.bytes < least.bytes ? each : least));
    if (page.bytes + Buffer.byteLength(text) > MAX_PAGE_BYTES)
      throw new Error(`the ledger of generated objects is full: it holds ${this.homes.size} triggers`);
    return page;
  }
}
