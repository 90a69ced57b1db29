import type { IncomingMessage, ServerResponse } from "node:http";
import https from "node:https";
import type { TLSSocket } from "node:tls";
import type { Cluster } from "../../cluster/cluster.ts";
import type { Handler, Reply } from "../../cluster/webhooks/endpoint.ts";
import { listen } from "../../support/listen.ts";
import { messageOf } from "../../values/errors.ts";
import { Batcher } from "./batch.ts";
import type { ClientCertificates } from "./client-certificates.ts";
import type { KeyPair } from "./issue.ts";

export interface ServerLimits {
  readonly maxRequestBytes: number;
  readonly maxConcurrentRequests: number;
}

/** Bodies being read or worked on may together be this many times the largest one. */
const BODIES_IN_MEMORY = 8;
/** Longer than the API server keeps an idle connection, so that it never sends on one that we are closing. */
const KEEP_ALIVE_MS = 120_000;
const READ_TIMEOUT_MS = 30_000;
const DRAIN_MS = 10_000;

/** Routes requests by their path's first segment, and refuses at once whatever is past its limits. */
export class Router {
  /** Asks clients to reconnect, which takes them to another replica. */
  draining = false;
  private readonly handlers = new Map<string, Handler>();
  private readonly batcher = new Batcher();
  private inFlight = 0;
  private bytesInFlight = 0;

  constructor(
    private readonly cluster: Pick<Cluster, "log" | "metrics">,
    private readonly limits: ServerLimits,
    private readonly clients?: ClientCertificates,
  ) {}

  /** `route("cleanup", handler)` answers `/cleanup` and everything below it. */
  route(segment: string, handler: Handler): void {
    this.handlers.set(segment, handler);
  }

  readonly receive = (request: IncomingMessage, response: ServerResponse): void => {
    const url = request.url ?? "/";
    const query = url.indexOf("?");
    const path = query < 0 ? url : url.slice(0, query);
    const slash = path.indexOf("/", 1);
    const segment = slash < 0 ? path.slice(1) : path.slice(1, slash);
    const handler = this.handlers.get(segment);
    const { maxRequestBytes, maxConcurrentRequests } = this.limits;
    if (!handler) this.send(response, { status: 404, body: "no such path" });
    else if (this.clients?.admits(request.socket as TLSSocket, segment) === false) this.refuse(response, 403);
    else if (Number(request.headers["content-length"]) > maxRequestBytes) this.refuse(response, 413);
    else if (this.inFlight >= maxConcurrentRequests) this.refuse(response, 429);
    else this.read(request, response, (body) => handler(path, body, request));
  };

  /** For a caller that has closed its side, since Node.js then closes ours. */
  readonly answerWaiting = (): void => this.batcher.flush();

  /** From here on nothing waits for a batch, which could cost another request its place. */
  private get isHalfFull(): boolean {
    const { maxRequestBytes, maxConcurrentRequests } = this.limits;
    return 2 * this.inFlight >= maxConcurrentRequests || 2 * this.bytesInFlight >= maxRequestBytes * BODIES_IN_MEMORY;
  }

  private read(
    request: IncomingMessage,
    response: ServerResponse,
    handle: (body: string) => Reply | Promise<Reply>,
  ): void {
    const { maxRequestBytes } = this.limits;
    let chunks: Buffer[] | undefined = [];
    let size = 0;
    this.inFlight++;
    let hasPlace = true;
    const leave = (): void => {
      if (!hasPlace) return;
      hasPlace = false;
      this.inFlight--;
      this.bytesInFlight -= size;
      chunks = undefined;
    };
    response.on("close", leave);
    const deliver = (reply: Reply): void => {
      // The response closes only in a later turn, by when a burst would have filled every place.
      leave();
      try {
        this.send(response, reply);
      } catch (error) {
        this.fail(response, error);
      }
    };
    request.on("data", (chunk: Buffer) => {
      if (!chunks) return;
      chunks.push(chunk);
      size += chunk.length;
      this.bytesInFlight += chunk.length;
      if (size <= maxRequestBytes && this.bytesInFlight <= maxRequestBytes * BODIES_IN_MEMORY) return;
      chunks = undefined;
      this.refuse(response, size > maxRequestBytes ? 413 : 429);
    });
    const prepare = (): (() => void) | undefined => {
      if (!chunks) return undefined;
      try {
        const reply = handle(String(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks)));
        if (!(reply instanceof Promise)) return () => deliver(reply);
        reply.then(deliver, (error: unknown) => this.fail(response, error));
      } catch (error) {
        this.fail(response, error);
      }
      return undefined;
    };
    request.on("end", () => {
      this.batcher.add({ bytes: size, prepare });
      if (this.isHalfFull) this.batcher.flush();
    });
  }

  private refuse(response: ServerResponse, status: 403 | 413 | 429): void {
    const [reason, body] = {
      403: ["client", "the API server's client certificate is required"],
      413: ["size", `the request is larger than ${this.limits.maxRequestBytes} bytes`],
      429: ["concurrency", "too many requests are in progress"],
    }[status] as [string, string];
    this.cluster.metrics
      .counter("keelson_http_requests_refused_total", "Requests refused for being past a limit.")
      .with({ reason })
      .add();
    this.send(response, { status, body });
  }

  private fail(response: ServerResponse, error: unknown): void {
    this.cluster.log.error(
      { path: response.req.url, error: error instanceof Error ? error.stack : error },
      "request failed",
    );
    if (!response.headersSent) this.send(response, { status: 500, body: messageOf(error) });
  }

  private send(response: ServerResponse, { status, body, after }: Reply): void {
    if (this.draining || status === 503) response.shouldKeepAlive = false;
    const type = status === 200 ? "application/json" : "text/plain; charset=utf-8";
    response.writeHead(status, ["content-type", type, "content-length", String(Buffer.byteLength(body))]).end(body);
    after?.();
  }
}

/** An HTTPS server whose certificate can change while it runs. */
export class TlsServer {
  private readonly server: https.Server;
  private served?: KeyPair & { readonly ca?: string };

  constructor(
    router: Router,
    private readonly clients?: ClientCertificates,
  ) {
    const options = {
      // The router refuses a caller, since one route takes no certificate.
      ...(clients && { requestCert: true, rejectUnauthorized: false }),
      minVersion: "TLSv1.2",
      keepAliveTimeout: KEEP_ALIVE_MS,
      requestTimeout: READ_TIMEOUT_MS,
      headersTimeout: READ_TIMEOUT_MS,
    } as const;
    this.server = https.createServer(options, router.receive);
    this.server.on("secureConnection", (socket) => socket.prependListener("end", router.answerWaiting));
  }

  get hasCertificate(): boolean {
    return this.served !== undefined;
  }

  /** Open connections keep the certificate that they began with. */
  use(keyPair: KeyPair): void {
    const ca = this.clients?.authorities;
    if (keyPair.cert === this.served?.cert && ca === this.served.ca) return;
    this.server.setSecureContext({ ...keyPair, ca, minVersion: "TLSv1.2" });
    this.served = { ...keyPair, ca };
  }

  useClientAuthorities(): void {
    if (this.served) this.use(this.served);
  }

  listen(port: number, host: string): Promise<number> {
    return listen(this.server, port, host);
  }

  /** Finishes the requests in progress. */
  async close(): Promise<void> {
    const deadline = setTimeout(() => this.server.closeAllConnections(), DRAIN_MS);
    await new Promise((resolve) => this.server.close(resolve));
    clearTimeout(deadline);
  }
}
