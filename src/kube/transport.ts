import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { createAgent, rejectOnAbort } from "../support/agents.ts";
import type { Meter } from "../support/meter.ts";
import { hostOf } from "../support/proxy.ts";
import { sleep } from "../support/timer.ts";
import type { Json } from "../values/json.ts";
import { parseJson, stringifyJson } from "../values/json-text.ts";
import { VERSION } from "../version.ts";
import type { Connection, Credentials } from "./connection.ts";
import { ApiError, TooLong } from "./errors.ts";
import { RateLimit } from "./rate-limit.ts";

export interface ApiRequest {
  readonly method: string;
  /** May hold a query of its own. */
  readonly path: string;
  readonly query?: Readonly<Record<string, string | number | boolean | undefined>>;
  readonly body?: Json;
  readonly headers?: Readonly<Record<string, string>>;
  readonly signal?: AbortSignal;
  /** For the whole exchange. */
  readonly timeoutMs?: number;
  /** Skips the client's rate limit: for leases and watches, which must not queue behind bulk work. */
  readonly urgent?: boolean;
  /** Uses connections that no watch can take, so that it waits for no handshake when many start at once. */
  readonly isLease?: boolean;
  readonly maxBytes?: number;
  readonly meter?: Meter;
}

export interface TransportOptions {
  /** Requests per second; 0 or absent for no limit. */
  readonly qps?: number;
  readonly burst?: number;
  /** Refuses whatever would store something. Reviews and dry runs still pass. */
  readonly readOnly?: boolean;
  readonly onRequest?: (request: ApiRequest) => void;
}

const DEFAULT_TIMEOUT_MS = 30_000;
const CREDENTIALS_LIFE_MS = 60_000;
const MAX_ATTEMPTS = 10;
const MAX_RETRY_AFTER_SECONDS = 30;
const REVIEW_PATH = /^\/apis\/auth(?:orization|entication)\.k8s\.io\//;

/** HTTP to the API server: credentials, deadlines, rate limits and `Retry-After`. */
export class Transport {
  private readonly protocol: typeof http | typeof https;
  private readonly agent: http.Agent;
  private readonly leaseAgent: http.Agent;
  private readonly limit: RateLimit;
  private credentials?: { readonly value: Promise<Credentials>; readonly atMs: number };

  constructor(
    readonly connection: Connection,
    private readonly options: TransportOptions = {},
  ) {
    this.protocol = connection.server.protocol === "http:" ? http : https;
    const { server, proxy } = connection;
    const pool = { keepAlive: true, maxFreeSockets: 64, timeout: 60_000, proxyFor: proxy && (() => proxy) };
    this.agent = createAgent(server.protocol, pool);
    this.leaseAgent = createAgent(server.protocol, pool);
    this.limit = new RateLimit(options.qps ?? 0, options.burst ?? options.qps ?? 0);
  }

  /** Rejects with ApiError for a reply outside 2xx. A reply that is not JSON comes back as text. */
  async json(request: ApiRequest): Promise<Json> {
    return readBody(await this.open(request), request);
  }

  /** The successful response, unread. The deadline and the signal still apply while it is read. */
  async open(request: ApiRequest): Promise<IncomingMessage> {
    const { method, path, query, signal } = request;
    if (this.options.readOnly && method !== "GET" && !query?.dryRun && !REVIEW_PATH.test(path)) {
      throw new Error(`${method} ${path} refused: this process only reads`);
    }
    this.options.onRequest?.(request);
    for (let attempt = 1; ; attempt++) {
      const waitMs = request.urgent ? 0 : this.limit.reserve(performance.now());
      if (waitMs > 0) {
        await sleep(waitMs, signal);
        if (signal?.aborted) this.limit.refund();
      }
      signal?.throwIfAborted();
      const asked = this.currentCredentials();
      const response = await this.exchange(request, await asked);
      if (!response) continue;
      const code = response.statusCode ?? 0;
      if (code >= 200 && code < 300) return response;
      const failure = new ApiError(code, await readBody(response));
      const retryAfter = code === 429 || code >= 500 ? Number(response.headers["retry-after"]) : Number.NaN;
      if (code === 401 && attempt === 1) this.forgetCredentials(asked);
      else if (!(retryAfter >= 0) || attempt >= MAX_ATTEMPTS) throw failure;
      else await sleep(Math.min(retryAfter, MAX_RETRY_AFTER_SECONDS) * 1000, signal);
    }
  }

  close(): void {
    this.agent.destroy();
    this.leaseAgent.destroy();
  }

  /** Of several requests that were refused together, only the first asks for new ones. */
  private forgetCredentials(refused: Promise<Credentials>): void {
    if (this.credentials?.value !== refused) return;
    this.credentials = undefined;
    this.connection.forgetCredentials?.();
  }

  private currentCredentials(): Promise<Credentials> {
    const nowMs = performance.now();
    if (!this.credentials || nowMs - this.credentials.atMs > CREDENTIALS_LIFE_MS) {
      this.credentials = { value: this.connection.credentials(), atMs: nowMs };
      this.credentials.value.catch(() => {
        this.credentials = undefined;
      });
    }
    return this.credentials.value;
  }

  /** Resolves to nothing when a read met a pooled connection that the server had just closed. */
  private exchange(request: ApiRequest, credentials: Credentials): Promise<IncomingMessage | undefined> {
    const { server } = this.connection;
    const { method, timeoutMs = DEFAULT_TIMEOUT_MS } = request;
    const agent = request.isLease ? this.leaseAgent : this.agent;
    const body = request.body === undefined ? undefined : Buffer.from(stringifyJson(request.body));
    return new Promise((resolve, reject) => {
      let incoming: IncomingMessage | undefined;
      const outgoing = this.protocol.request({
        agent,
        ...credentials,
        method,
        host: hostOf(server),
        port: server.port,
        path: server.pathname.replace(/\/$/, "") + withQuery(request),
        signal: request.signal,
        headers: {
          accept: "application/json",
          "user-agent": `keelson/${VERSION}`,
          ...(body && { "content-type": "application/json", "content-length": body.length }),
          ...request.headers,
          ...credentials.headers,
        },
      });
      const deadline = setTimeout(() => {
        const tooLate = new Error(`${method} ${request.path}: no answer in ${timeoutMs / 1000} s`);
        (incoming ?? outgoing).destroy(tooLate);
        reject(tooLate);
        // Whatever silenced this connection has likely silenced the idle ones too.
        for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
      }, timeoutMs);
      rejectOnAbort(outgoing, request.signal, (reason) => {
        clearTimeout(deadline);
        reject(reason);
      });
      outgoing.on("close", () => clearTimeout(deadline));
      outgoing.on("response", (response) => {
        incoming = response;
        resolve(response);
      });
      outgoing.on("error", (error: NodeJS.ErrnoException) => {
        if (method === "GET" && outgoing.reusedSocket && error.code === "ECONNRESET") resolve(undefined);
        else reject(error.syscall ? new Error(`cannot reach ${server.origin}: ${error.message}`) : error);
      });
      outgoing.end(body);
    });
  }
}

function withQuery({ path, query }: ApiRequest): string {
  const pairs = Object.entries(query ?? {})
    .filter(([, value]) => value !== undefined && value !== "")
    .map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`);
  return pairs.length === 0 ? path : `${path}${path.includes("?") ? "&" : "?"}${pairs.join("&")}`;
}

/** Reads a reply as JSON, or as text where it is none. */
function readBody(
  response: IncomingMessage,
  { maxBytes = Number.POSITIVE_INFINITY, meter }: Pick<ApiRequest, "maxBytes" | "meter"> = {},
): Promise<Json> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    response.on("data", (chunk: Buffer) => {
      try {
        if (size + chunk.length > maxBytes) throw new TooLong(maxBytes);
        size += chunk.length;
        chunks.push(chunk);
        const wait = meter?.(chunk.length);
        if (!wait) return;
        response.pause();
        void wait.then(() => response.resume());
      } catch (error) {
        // First, since a reply that has wholly arrived may still end.
        reject(error);
        response.removeAllListeners("data").removeAllListeners("end").destroy();
        void meter?.(-size);
      }
    });
    response.on("error", reject);
    response.on("end", () => {
      const text = Buffer.concat(chunks.splice(0)).toString();
      try {
        resolve(parseJson(text));
      } catch {
        resolve(text);
      }
    });
  });
}
