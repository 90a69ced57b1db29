import type { Meter } from "../support/meter.ts";
import { type ApiResource, formatApiVersion, type GroupVersionResource } from "../values/api-version.ts";
import { isObject, type Json, type JsonObject, numberAt, objectAt, objectsAt, stringAt } from "../values/json.ts";
import { parseJson } from "../values/json-text.ts";
import { nameOf, namespaceOf, resourceVersionOf } from "../values/objects.ts";
import { type Connection, type ConnectionOptions, findConnection } from "./connection.ts";
import { Discovery } from "./discovery.ts";
import { ApiError, hasStatus, isObjectMissing, TooLong } from "./errors.ts";
import { type ApiRequest, Transport, type TransportOptions } from "./transport.ts";

export type CallOptions = Pick<ApiRequest, "signal" | "timeoutMs" | "urgent" | "isLease" | "maxBytes" | "meter"> & {
  readonly subResource?: string;
};

export interface WriteOptions extends CallOptions {
  readonly dryRun?: boolean;
  readonly fieldManager?: string;
  /** Asks for a reply with `metadata` alone. */
  readonly metadataOnly?: boolean;
}

export interface DeleteOptions extends WriteOptions {
  /** The delete is a conflict if the stored object has another. */
  readonly uid?: string;
  readonly resourceVersion?: string;
  readonly propagationPolicy?: string;
}

export interface Selection {
  /** Empty or absent for all. */
  readonly namespace?: string;
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
  /** Asks for `metadata` alone. Items still carry their own apiVersion and kind. */
  readonly metadataOnly?: boolean;
}

/** Selects one object. */
export function byName(namespace: string, name: string): Selection {
  return { namespace, fieldSelector: `metadata.name=${name}` };
}

export interface ListOptions extends Selection, CallOptions {
  /** The most items in a page. Large items make it fewer. */
  readonly pageSize?: number;
  /** If a slow reader outlives the list's snapshot, go on with newer objects rather than fail. */
  readonly allowInconsistent?: boolean;
}

export interface Page {
  /** Each carries its apiVersion and kind. */
  readonly items: readonly JsonObject[];
  readonly resourceVersion: string;
  /** The server's estimate of how many items follow, where it gives one. */
  readonly remaining?: number;
}

export interface WatchEvent {
  readonly type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  readonly object: JsonObject;
}

export interface WatchOptions extends Selection {
  readonly resourceVersion: string;
  /** The server ends the watch after this long. One that outlasts it is taken for dead, and rejects. */
  readonly seconds: number;
  readonly signal: AbortSignal;
}

const PATCH_TYPES = {
  merge: "application/merge-patch+json",
  json: "application/json-patch+json",
  strategic: "application/strategic-merge-patch+json",
  apply: "application/apply-patch+yaml",
};
const WATCH_GRACE_MS = 5_000;
const DEFAULT_PAGE_SIZE = 500;
/** The API server pages by count alone, so the count is chosen to give about this much. */
const PAGE_BYTES = 3 * 2 ** 20;
/** A longer page is dropped, and asked for again with fewer items. */
const MAX_PAGE_BYTES = 2 * PAGE_BYTES;

/** Connects as kubectl or a controller would. Throws a usage error when there is no usable kubeconfig. */
export function connect(options: ConnectionOptions & TransportOptions = {}): KubeClient {
  return new KubeClient(findConnection(options), options);
}

function segment(text: string): string {
  // A name may come from a policy's variable, and must never lead to another path.
  if (text === "" || text === "." || text === ".." || /[/%]/.test(text))
    throw new Error(`"${text}" is not a valid name`);
  return `/${encodeURIComponent(text)}`;
}

export function resourcePath(
  type: GroupVersionResource & { readonly namespaced?: boolean },
  namespace = "",
  name?: string,
  subResource = "",
): string {
  const root = type.group ? `/apis${segment(type.group)}` : "/api";
  const scope = namespace && type.namespaced !== false ? `/namespaces${segment(namespace)}` : "";
  const object = name === undefined ? "" : segment(name) + (subResource && segment(subResource));
  return root + segment(type.version) + scope + segment(type.resource) + object;
}

function metadataHeaders(kind: string): Record<string, string> {
  return { accept: `application/json;as=${kind};g=meta.k8s.io;v=v1,application/json` };
}

/** Lists of built-in kinds leave out their items' types, and metadata-only replies give another. */
function typed(type: ApiResource, item: JsonObject): JsonObject {
  return item.kind === type.kind ? item : Object.assign(item, { apiVersion: formatApiVersion(type), kind: type.kind });
}

/** A client for any resource. Methods reject with ApiError when the server refuses. */
export class KubeClient {
  readonly transport: Transport;
  readonly discovery: Discovery;
  /** By type: how many items fitted a page when it was last listed. */
  private readonly fitting = new Map<string, number>();

  constructor(
    readonly connection: Connection,
    options: TransportOptions = {},
    /** Another client's, to share. */
    discovery?: Discovery,
  ) {
    this.transport = new Transport(connection, options);
    this.discovery = discovery ?? new Discovery(this.transport);
  }

  /** Any path, such as `/version`. */
  request(request: ApiRequest): Promise<Json> {
    return this.transport.json(request);
  }

  async get(type: ApiResource, namespace: string, name: string, options: CallOptions = {}): Promise<JsonObject> {
    return this.object({ ...options, method: "GET", path: resourcePath(type, namespace, name, options.subResource) });
  }

  /** Like `get`, but gives nothing for an object that is absent. It rejects if the whole type is not served. */
  async find(
    type: ApiResource,
    namespace: string,
    name: string,
    options?: CallOptions,
  ): Promise<JsonObject | undefined> {
    try {
      return await this.get(type, namespace, name, options);
    } catch (error) {
      if (isObjectMissing(error)) return undefined;
      throw error;
    }
  }

  /** Streams a list, one page in memory at a time. A page is a few megabytes, or one item. */
  async *pages(type: ApiResource, options: ListOptions = {}): AsyncGenerator<Page> {
    const { labelSelector, fieldSelector, pageSize = DEFAULT_PAGE_SIZE } = options;
    const path = resourcePath(type, options.namespace);
    const headers = options.metadataOnly ? metadataHeaders("PartialObjectMetadataList") : undefined;
    const sizeKey = `${type.group}/${type.resource}/${Boolean(options.metadataOnly)}`;
    let limit = Math.min(pageSize, this.fitting.get(sizeKey) ?? pageSize);
    let token: string | undefined;
    for (;;) {
      let list: JsonObject;
      let bytes = 0;
      const meter: Meter = (count) => {
        bytes += count;
        return options.meter?.(count);
      };
      try {
        const query = { labelSelector, fieldSelector, limit, continue: token };
        const maxBytes = limit > 1 ? MAX_PAGE_BYTES : undefined;
        list = await this.object({ ...options, method: "GET", path, headers, query, maxBytes, meter });
      } catch (error) {
        if (error instanceof TooLong) {
          limit = Math.ceil(limit / 8);
          continue;
        }
        token =
          options.allowInconsistent && hasStatus(error, 410) ? stringAt(error.status, "metadata", "continue") : "";
        if (!token) throw error;
        continue;
      }
      token = stringAt(list, "metadata", "continue");
      const items = objectsAt(list, "items").map((item) => typed(type, item));
      if (items.length > 0) {
        const fitting = Math.ceil((PAGE_BYTES * items.length) / bytes);
        this.fitting.set(sizeKey, fitting);
        limit = Math.min(pageSize, fitting);
      }
      yield {
        items,
        resourceVersion: resourceVersionOf(list),
        remaining: token ? numberAt(list, "metadata", "remainingItemCount") : 0,
      };
      if (!token) return;
    }
  }

  /** A whole list. For one that may be large, use `pages`. */
  async list(type: ApiResource, options?: ListOptions): Promise<JsonObject[]> {
    const items: JsonObject[] = [];
    for await (const page of this.pages(type, options)) for (const item of page.items) items.push(item);
    return items;
  }

  async create(type: ApiResource, object: JsonObject, options: WriteOptions = {}): Promise<JsonObject> {
    const name = options.subResource ? nameOf(object) : undefined;
    return this.write("POST", resourcePath(type, namespaceOf(object), name, options.subResource), object, options);
  }

  /** Replaces an object. A resourceVersion in it is a precondition. */
  async update(type: ApiResource, object: JsonObject, options: WriteOptions = {}): Promise<JsonObject> {
    return this.write(
      "PUT",
      resourcePath(type, namespaceOf(object), nameOf(object), options.subResource),
      object,
      options,
    );
  }

  /** A merge patch unless told otherwise. `apply` is server-side apply, and takes over conflicting fields. */
  async patch(
    type: ApiResource,
    namespace: string,
    name: string,
    patch: Json,
    options: WriteOptions & { readonly as?: keyof typeof PATCH_TYPES } = {},
  ): Promise<JsonObject> {
    const { as = "merge", dryRun, fieldManager = "keelson" } = options;
    return this.object({
      ...options,
      method: "PATCH",
      path: resourcePath(type, namespace, name, options.subResource),
      query: { dryRun: dryRun ? "All" : undefined, fieldManager, force: as === "apply" || undefined },
      headers: { "content-type": PATCH_TYPES[as] },
      body: patch,
    });
  }

  /** Server-side apply of a whole object. */
  apply(type: ApiResource, object: JsonObject, options: WriteOptions = {}): Promise<JsonObject> {
    return this.patch(type, namespaceOf(object), nameOf(object), object, { ...options, as: "apply" });
  }

  /** Resolves to false if the object was already gone. */
  async delete(type: ApiResource, namespace: string, name: string, options: DeleteOptions = {}): Promise<boolean> {
    const { uid, resourceVersion, propagationPolicy, dryRun } = options;
    const body = {
      apiVersion: "v1",
      kind: "DeleteOptions",
      preconditions: { ...(uid && { uid }), ...(resourceVersion && { resourceVersion }) },
      ...(propagationPolicy && { propagationPolicy }),
      // With a body, the server ignores the query.
      ...(dryRun && { dryRun: ["All"] }),
    };
    try {
      await this.write("DELETE", resourcePath(type, namespace, name), body, options);
      return true;
    } catch (error) {
      if (isObjectMissing(error)) return false;
      throw error;
    }
  }

  /** One watch. Resolves when the server ends it cleanly. */
  async watch(type: ApiResource, options: WatchOptions, onEvent: (event: WatchEvent) => void): Promise<void> {
    const { labelSelector, fieldSelector, resourceVersion, seconds, signal } = options;
    const response = await this.transport.open({
      method: "GET",
      path: resourcePath(type, options.namespace),
      query: {
        watch: true,
        allowWatchBookmarks: true,
        timeoutSeconds: seconds,
        resourceVersion,
        labelSelector,
        fieldSelector,
      },
      headers: options.metadataOnly ? metadataHeaders("PartialObjectMetadata") : undefined,
      timeoutMs: seconds * 1000 + WATCH_GRACE_MS,
      urgent: true,
      signal,
    });
    let unfinished = "";
    for await (const chunk of response.setEncoding("utf8") as AsyncIterable<string>) {
      const lines = chunk.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop() ?? "";
      for (const line of lines.filter(Boolean)) {
        const event = parseJson(line);
        const object = objectAt(event, "object") ?? {};
        const eventType = stringAt(event, "type");
        if (eventType === "ERROR") throw new ApiError(numberAt(object, "code") ?? 500, object);
        onEvent({ type: eventType as WatchEvent["type"], object: typed(type, object) });
      }
    }
  }

  /** Closes every connection, so that the process can end. */
  close(): void {
    this.transport.close();
  }

  private write(method: string, path: string, body: Json, options: WriteOptions): Promise<JsonObject> {
    const query = { dryRun: options.dryRun ? "All" : undefined, fieldManager: options.fieldManager };
    const headers = options.metadataOnly ? metadataHeaders("PartialObjectMetadata") : undefined;
    return this.object({ ...options, method, path, body, query, headers });
  }

  private async object(request: ApiRequest): Promise<JsonObject> {
    const reply = await this.transport.json(request);
    if (!isObject(reply)) throw new Error(`${request.method} ${request.path}: the reply is not a JSON object`);
    return reply;
  }
}
