// Just enough of an API server, in memory, for the golden tests and the roles' unit tests. It validates nothing, collects
// no garbage and calls no webhook: that is for test/cluster, on a real one. It stands apart from src/.
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { isDeepStrictEqual } from "node:util";

type Fields = Record<string, unknown>;

export interface Stored extends Fields {
  apiVersion: string;
  kind: string;
  metadata: Fields & { name: string; namespace?: string; labels?: Record<string, string>; generation?: number };
}

/** A request, as a test may refuse, hold or count it. */
export interface Call {
  readonly method: string;
  readonly path: string;
  readonly query: URLSearchParams;
  readonly body: Fields;
}

interface Change {
  readonly type: "ADDED" | "MODIFIED" | "DELETED";
  readonly object: Stored;
  readonly old?: Stored;
}

/** What a path names. */
interface Place {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace?: string;
  readonly name?: string;
  readonly subResource?: string;
}

type Answer = [code: number, body: unknown];

/** A star marks a kind without a namespace. */
const KINDS: Readonly<Record<string, string>> = {
  v1: "*Namespace *Node Pod PodTemplate ConfigMap Secret Service ServiceAccount Event",
  "apps/v1": "Deployment",
  "batch/v1": "Job CronJob",
  "coordination.k8s.io/v1": "Lease",
  "events.k8s.io/v1": "Event",
  "apiextensions.k8s.io/v1": "*CustomResourceDefinition",
  "authentication.k8s.io/v1": "*TokenReview *SelfSubjectReview",
  "authorization.k8s.io/v1": "*SubjectAccessReview *SelfSubjectAccessReview",
  "rbac.authorization.k8s.io/v1": "RoleBinding *ClusterRoleBinding *ClusterRole",
  "admissionregistration.k8s.io/v1":
    "*ValidatingWebhookConfiguration *MutatingWebhookConfiguration *ValidatingAdmissionPolicy *ValidatingAdmissionPolicyBinding",
  "admissionregistration.k8s.io/v1beta1": "*MutatingAdmissionPolicy *MutatingAdmissionPolicyBinding",
  "kyverno.io/v1": "*ClusterPolicy Policy",
  "kyverno.io/v2": "UpdateRequest *ClusterCleanupPolicy CleanupPolicy PolicyException *GlobalContextEntry",
  "policies.kyverno.io/v1": ["Validating", "Mutating", "Generating", "ImageValidating", "Deleting"]
    .map((kind) => `*${kind}Policy Namespaced${kind}Policy`)
    .concat("PolicyException")
    .join(" "),
  "wgpolicyk8s.io/v1alpha2": "PolicyReport *ClusterPolicyReport",
  "keelson.dev/v1": "DenialLog",
  "eraser.sh/v1": "*ImageJob *ImageList",
  // Only discovery tells that this one has no namespace.
  "example.com/v1": "*Gadget",
};

export const TYPES = Object.entries(KINDS).flatMap(([apiVersion, kinds]) =>
  kinds.split(" ").map((word) => {
    const kind = word.replace("*", "");
    return { apiVersion, kind, name: `${kind.toLowerCase().replace(/y$/, "ie")}s`, namespaced: kind === word };
  }),
);
const VERBS = ["create", "delete", "get", "list", "patch", "update", "watch"];
const PATH = /^\/apis?\/(v1|[^/]+\/[^/]+)(?:\/namespaces\/([^/]+)(?=\/))?(?:\/([^/]+))?(?:\/([^/]+))?(?:\/([^/]+))?/;

function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function merged(old: unknown, patch: unknown): unknown {
  if (!isFields(patch)) return patch;
  const result = isFields(old) ? { ...old } : {};
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete result[key];
    else result[key] = merged(result[key], value);
  }
  return result;
}

/** A JSON patch. Gives nothing if a test in it fails, or a path leads nowhere. */
function patched(old: unknown, operations: readonly { op: string; path: string; value?: unknown }[]): unknown {
  const result = structuredClone(old);
  for (const { op, path, value } of operations) {
    const steps = path.split("/").map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
    const last = steps.pop() ?? "";
    const parent = steps.slice(1).reduce((inner, step) => (inner as Fields | undefined)?.[step], result);
    const present = (parent as Fields | undefined)?.[last];
    if (op === "test" ? !isDeepStrictEqual(present, value) : op !== "add" && present === undefined) return undefined;
    if (op === "test") continue;
    if (Array.isArray(parent))
      parent.splice(
        last === "-" ? parent.length : Number(last),
        op === "add" ? 0 : 1,
        ...(op === "remove" ? [] : [value]),
      );
    else if (!isFields(parent)) return undefined;
    else if (op === "remove") delete parent[last];
    else parent[last] = value;
  }
  return result;
}

function keyOf({ kind, metadata }: Stored): string {
  return `${kind}/${metadata.namespace ?? ""}/${metadata.name}`;
}

type Refusal = number | { readonly code: number; readonly message: string } | undefined;

function now(): string {
  return new Date().toISOString().replace(/\.\d+/, "");
}

function selects(selector: string | null, values: Readonly<Record<string, unknown>>): boolean {
  return (selector?.match(/(?:[^,(]|\(.*?\))+/g) ?? []).every((term) => {
    const [, not, key = "", operator, wanted = ""] = /^(!?)([^!= ]+) ?(!=|==?|in|notin)? ?\(?([^)]*)/.exec(term) ?? [];
    const holds = operator ? wanted.split(",").includes(String(values[key])) : values[key] !== undefined;
    return holds !== Boolean(not || operator === "!=" || operator === "notin");
  });
}

/** In the aggregated form, which spares a request for each group. */
function discovery(isCore: boolean): Fields {
  const apiVersions = Object.keys(KINDS).filter((apiVersion) => (apiVersion === "v1") === isCore);
  const items = apiVersions.map((apiVersion) => {
    const [version, name = ""] = apiVersion.split("/").reverse();
    const resources = TYPES.filter((type) => type.apiVersion === apiVersion).map((type) => ({
      resource: type.name,
      responseKind: { kind: type.kind },
      scope: type.namespaced ? "Namespaced" : "Cluster",
      verbs: VERBS,
    }));
    return { metadata: { name }, versions: [{ version, resources }] };
  });
  return { kind: "APIGroupDiscoveryList", items };
}

function failure(code: number, reason: string, message = reason): Answer {
  return [code, { apiVersion: "v1", kind: "Status", status: "Failure", code, reason, message }];
}

export class ApiServer {
  private readonly folder = mkdtempSync(join(tmpdir(), "keelson-api-"));
  readonly kubeconfig: string = join(this.folder, "kubeconfig");
  /** Every write, in order. An object's resourceVersion is its place here. */
  readonly history: Change[] = [];
  /** Every request, in order. */
  readonly calls: Call[] = [];
  /** The status with which to refuse a request, if any. A promise holds the request until it settles. */
  refuses: (method: string, path: string, call: Call) => Refusal | Promise<Refusal> = () => undefined;
  /** Answers access reviews. */
  allows: (attributes: Fields, user: string | undefined) => boolean = () => true;
  /** Who any token belongs to. With no one, tokens are not valid. */
  user: string | undefined = "system:serviceaccount:keelson:default";
  /** A list's pages are no longer than this, whatever the client asks for. */
  pageSize = Number.POSITIVE_INFINITY;
  private readonly objects = new Map<string, Stored>();
  private readonly taken = new Set<string>();
  private readonly watchers = new Set<() => void>();
  private readonly server = createServer(async (request, response) => {
    const { pathname: path, searchParams: query } = new URL(request.url ?? "", "http://api");
    const body = JSON.parse((await text(request).catch(() => "")) || "{}");
    const call = { method: request.method ?? "", path, query, body };
    this.calls.push(call);
    const refusal = await this.refuses(call.method, path, call);
    const { code, message } = typeof refusal === "object" ? refusal : { code: refusal, message: undefined };
    const reply = code ? failure(code, "Refused", message) : this.answer(call, request, response);
    if (reply) response.writeHead(reply[0], { "content-type": "application/json" }).end(JSON.stringify(reply[1]));
  });

  async start(objects: readonly unknown[]): Promise<this> {
    for (const object of objects) this.put(object as object);
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    const server = `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
    const config = {
      "current-context": "golden",
      contexts: [{ name: "golden", context: { cluster: "golden", user: "golden" } }],
      clusters: [{ name: "golden", cluster: { server } }],
      users: [{ name: "golden", user: { token: "golden" } }],
    };
    writeFileSync(this.kubeconfig, JSON.stringify(config));
    return this;
  }

  stop(): void {
    this.server.close();
    this.server.closeAllConnections();
    rmSync(this.folder, { recursive: true, force: true });
  }

  list(kind: string): Stored[] {
    return [...this.objects.values()].filter((object) => object.kind === kind);
  }

  find(kind: string, name: string, namespace = ""): Stored | undefined {
    return this.objects.get(`${kind}/${namespace}/${name}`);
  }

  /**
   * Creates or replaces, status and all. A uid follows from the name, so that digests of it are the same in every run:
   * `uid-web`, and `uid-web-2` for the next object of that name.
   */
  put(object: object): Stored {
    const given = object as Stored;
    const { namespace = "", generateName, name = this.unused(`${generateName}abcde`) } = given.metadata;
    const old = this.find(given.kind, name, namespace);
    const content = ({ metadata: _metadata, status: _status, ...rest }: Fields): Fields => rest;
    const metadata = {
      creationTimestamp: old?.metadata.creationTimestamp ?? now(),
      ...given.metadata,
      name,
      uid: old?.metadata.uid ?? this.nextUid(name),
      resourceVersion: String(this.history.length + 1),
      generation:
        (old?.metadata.generation ?? 0) + (isDeepStrictEqual(content(old ?? {}), content(given)) ? 0 : 1) || 1,
    };
    const next = { ...given, metadata };
    if (old && isDeepStrictEqual(merged(next, { metadata: { resourceVersion: old.metadata.resourceVersion } }), old))
      return old;
    this.objects.set(keyOf(next), next);
    this.taken.add(String(metadata.uid));
    if (generateName) this.taken.add(name);
    return this.record({ type: old ? "MODIFIED" : "ADDED", object: next, old });
  }

  /** Changes a stored object by a merge patch. */
  patch(object: object, patch: object): Stored {
    return this.put(merged(this.objects.get(keyOf(object as Stored)), patch) as Stored);
  }

  /** Deletes at once, whatever the finalizers. */
  remove(object: object): void {
    const old = this.objects.get(keyOf(object as Stored));
    if (!old) throw new Error(`there is no ${keyOf(object as Stored)}`);
    this.objects.delete(keyOf(old));
    const metadata = { ...old.metadata, resourceVersion: String(this.history.length + 1) };
    this.record({ type: "DELETED", object: { ...old, metadata }, old });
  }

  /** The uid that the next new object of this name will get, which validating webhooks see before it is stored. */
  nextUid(name: string): string {
    return this.unused(`uid-${name}`);
  }

  private unused(name: string): string {
    let free = name;
    for (let count = 2; this.taken.has(free); count++) free = `${name}-${count}`;
    return free;
  }

  private record(change: Change): Stored {
    this.history.push(change);
    for (const wake of this.watchers) wake();
    return change.object;
  }

  /** Gives nothing for a watch, which stays open. */
  private answer(call: Call, request: IncomingMessage, response: ServerResponse): Answer | undefined {
    const { method, path } = call;
    if (path === "/version") return [200, { major: "1", minor: "34", gitVersion: "v1.34.0" }];
    if (path === "/readyz") return [200, "ok"];
    if (path === "/api" || path === "/apis") return [200, discovery(path === "/api")];
    const [, apiVersion = "", namespace, resource, name, subResource] = PATH.exec(decodeURIComponent(path)) ?? [];
    const types = TYPES.filter((one) => one.apiVersion === apiVersion);
    if (!resource && types.length > 0) return [200, { resources: types.map((one) => ({ ...one, verbs: VERBS })) }];
    const kind = types.find((one) => one.name === resource)?.kind;
    if (!kind) return failure(404, "NotFound", "the server could not find the requested resource");
    if (kind.endsWith("Review")) return [201, this.review(call.body)];
    const place = { apiVersion, kind, namespace, name, subResource };
    if (method === "POST" || name) return this.answerForObject(call, place, request.headers["content-type"] ?? "");
    const shown = (object: Stored): Fields =>
      request.headers.accept?.includes("PartialObjectMetadata")
        ? { apiVersion: "meta.k8s.io/v1", kind: "PartialObjectMetadata", metadata: object.metadata }
        : object;
    return this.answerForList(call, place, shown, response);
  }

  private review(given: Fields): Fields {
    const { resourceAttributes, user, audiences } = (given.spec ?? {}) as Fields;
    const allowed = isFields(resourceAttributes) && this.allows(resourceAttributes, user as string | undefined);
    const who = { username: this.user };
    return {
      ...given,
      status: { allowed, authenticated: this.user !== undefined, audiences, user: who, userInfo: who },
    };
  }

  private answerForList(
    { method, query }: Call,
    { apiVersion, kind, namespace }: Place,
    shown: (object: Stored) => Fields,
    response: ServerResponse,
  ): Answer | undefined {
    const isWanted = (object: Stored | undefined): boolean =>
      object?.kind === kind &&
      // Two groups have a PolicyException, and two an Event.
      object.apiVersion.replace(/\/?[^/]+$/, "") === apiVersion.replace(/\/?[^/]+$/, "") &&
      (!namespace || object.metadata.namespace === namespace) &&
      selects(query.get("labelSelector"), object.metadata.labels ?? {}) &&
      selects(query.get("fieldSelector"), {
        "metadata.name": object.metadata.name,
        "metadata.namespace": object.metadata.namespace,
        type: object.type,
      });
    if (query.has("watch")) return this.watch(response, query, isWanted, shown);
    const [resourceVersion = String(this.history.length), after = ""] = query.get("continue")?.split(" ") ?? [];
    const left = this.list(kind)
      .filter((object) => isWanted(object) && keyOf(object) > after)
      .sort((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1));
    const items = left.splice(
      0,
      query.has("limit") ? Math.min(Number(query.get("limit")), this.pageSize) : left.length,
    );
    if (method === "DELETE") for (const item of items) this.remove(item);
    const last = left.length > 0 ? items.at(-1) : undefined;
    const more = last && { continue: `${resourceVersion} ${keyOf(last)}`, remainingItemCount: left.length };
    return [200, { apiVersion, kind: `${kind}List`, metadata: { resourceVersion, ...more }, items: items.map(shown) }];
  }

  private answerForObject({ method, query, body }: Call, place: Place, contentType: string): Answer {
    const { kind, namespace, name = (body as Stored).metadata.name, subResource } = place;
    const old = this.find(kind, name, namespace);
    const isDryRun = query.has("dryRun") || (method === "DELETE" && Boolean(body.dryRun));
    const isStale = (wanted: unknown): boolean =>
      (["uid", "resourceVersion"] as const).some(
        (key) => old && isFields(wanted) && wanted[key] && wanted[key] !== old.metadata[key],
      );
    if (method === "POST" && old) return failure(409, "AlreadyExists");
    if (method !== "POST" && !old && !contentType.includes("apply-patch")) return failure(404, "NotFound");
    if (method === "GET") return [200, old];
    if (method === "DELETE" && old) {
      if (isStale(body.preconditions)) return failure(409, "Conflict");
      if (isDryRun) return [200, old];
      if (old.metadata.finalizers) return [200, this.patch(old, { metadata: { deletionTimestamp: now() } })];
      this.remove(old);
      return [200, old];
    }
    const given = method !== "PATCH" ? body : Array.isArray(body) ? patched(old, body) : merged(old, body);
    if (!isFields(given)) return failure(422, "Invalid");
    if (isStale(given.metadata)) return failure(409, "Conflict");
    // The status and the rest are written apart, each at its own path.
    const [{ status: _status, ...rest }, status] =
      subResource === "status" ? [old ?? given, given.status] : [given, old?.status];
    const object = merged(rest, { metadata: namespace ? { namespace } : {}, status: status ?? null }) as Stored;
    return [method === "POST" ? 201 : 200, isDryRun ? object : this.put(object)];
  }

  private watch(
    response: ServerResponse,
    query: URLSearchParams,
    isWanted: (object: Stored | undefined) => boolean,
    shown: (object: Stored) => Fields,
  ): undefined {
    let sent = Number(query.get("resourceVersion"));
    const wake = (): void => {
      for (const { type, object, old } of this.history.slice(sent)) {
        // An object that enters or leaves the selection is added or deleted.
        const [was, is] = [isWanted(old), type !== "DELETED" && isWanted(object)];
        const event = { type: !is ? "DELETED" : was ? "MODIFIED" : "ADDED", object: shown(object) };
        if (was || is) response.write(`${JSON.stringify(event)}\n`);
      }
      sent = this.history.length;
    };
    response.writeHead(200, { "content-type": "application/json" }).flushHeaders();
    response.on("close", () => this.watchers.delete(wake));
    const end = (): void => {
      this.watchers.delete(wake);
      response.end();
    };
    setTimeout(end, Number(query.get("timeoutSeconds") ?? 60) * 1000).unref();
    this.watchers.add(wake);
    wake();
  }
}
