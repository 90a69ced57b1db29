import type { IncomingMessage, ServerResponse } from "node:http";
import https from "node:https";
import type { TLSSocket } from "node:tls";
import type { Cluster } from "../../cluster/cluster.ts";
import type { Handler, Reply } from "../../cluster/webhooks/endpoint.ts";
import { listen } from "../../support/listen.ts";
import { messageOf } from "../../values/errors.ts";
import { Batcher } from "./batch.ts";
import { Capacity, HeldBody, type ServerLimits } from "./capacity.ts";
import type { ClientCertificates } from "./client-certificates.ts";
import type { KeyPair } from "./issue.ts";

/** Longer than the API server keeps an idle connection, so that it never sends on one that we are closing. */
const KEEP_ALIVE_MS = 120_000;
const READ_TIMEOUT_MS = 30_000;
const DRAIN_MS = 10_000;

type BodyHandler = (body: string) => Reply | Promise<Reply>;

/** Routes requests by their path's first segment, and refuses at once whatever is past its limits. */
export class Router {
  /** Asks clients to reconnect, which takes them to another replica. */
  draining = false;
  private readonly handlers = new Map<string, Handler>();
  private readonly batcher = new Batcher();
  private readonly capacity: Capacity;

  constructor(
    private readonly cluster: Pick<Cluster, "log" | "metrics">,
    private readonly limits: ServerLimits,
    private readonly clients?: ClientCertificates,
  ) {
    this.capacity = new Capacity(limits);
  }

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
    if (!handler) this.send(response, { status: 404, body: "no such path" });
    else if (this.clients?.admits(request.socket as TLSSocket, segment) === false) this.refuse(response, 403);
    else if (Number(request.headers["content-length"]) > this.limits.maxRequestBytes) this.refuse(response, 413);
    else if (!this.capacity.hasPlace) this.refuse(response, 429);
    else this.read(request, response, (body) => handler(path, body, request));
  };

  /** For a caller that has closed its side, since Node.js then closes ours. */
  readonly answerWaiting = (): void => this.batcher.flush();

  private read(request: IncomingMessage, response: ServerResponse, handle: BodyHandler): void {
    const body = new HeldBody(this.capacity);
    const release = (): void => body.release();
    response.on("close", release);
    // A response that waits behind another has no socket, so it does not close with the connection.
    request.on("error", release);
    request.on("data", (chunk: Buffer) => {
      const refusal = body.add(chunk);
      if (refusal) this.refuse(response, refusal);
    });
    request.on("end", () => {
      this.batcher.add({ bytes: body.size, prepare: () => this.prepare(body, response, handle) });
      // To wait for a batch now could cost another request its place.
      if (this.capacity.isHalfFull) this.batcher.flush();
    });
  }

  /** Gives what sends the reply, if that is ready. A promised one is sent when it comes. */
  private prepare(body: HeldBody, response: ServerResponse, handle: BodyHandler): (() => void) | undefined {
    try {
      const text = body.text();
      if (text === undefined) return undefined;
      const reply = handle(text);
      if (!(reply instanceof Promise)) return () => this.deliver(body, response, reply);
      reply.then(
        (promised) => this.deliver(body, response, promised),
        (error: unknown) => this.fail(body, response, error),
      );
    } catch (error) {
      this.fail(body, response, error);
    }
    return undefined;
  }

  private deliver(body: HeldBody, response: ServerResponse, reply: Reply): void {
    // The response closes only in a later turn, by when a burst would have filled every place.
    body.release();
    try {
      this.send(response, reply);
    } catch (error) {
      this.fail(body, response, error);
    }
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

  private fail(body: HeldBody, response: ServerResponse, error: unknown): void {
    body.release();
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
