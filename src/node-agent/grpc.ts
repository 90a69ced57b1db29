import { resolve } from "node:path";
import { Client, credentials, Metadata, type ServiceError, status } from "@grpc/grpc-js";
import { fromJSON, type MethodDefinition, type ServiceDefinition } from "@grpc/proto-loader";
import { isObject, type JsonObject } from "../values/json.ts";

type Field = readonly [id: number, type: string, rule?: "repeated" | "map"];
type Method = readonly [request: string, response: string];

/** A message, as protobuf.js reads it. Fields that it leaves out are passed over. */
export function message(fields: Readonly<Record<string, Field>>): object {
  const described = Object.entries(fields).map(([name, [id, type, rule]]) => [
    name,
    { id, type, ...(rule === "map" ? { keyType: "string" } : { rule }) },
  ]);
  return { fields: Object.fromEntries(described) };
}

export function service(methods: Readonly<Record<string, Method>>): object {
  return {
    methods: Object.fromEntries(
      Object.entries(methods).map(([name, [requestType, responseType]]) => [name, { requestType, responseType }]),
    ),
  };
}

/** Puts messages and services in a package such as `runtime.v1`. */
export function inPackage(name: string, members: object): object {
  return name.split(".").reduceRight((inner, part) => ({ nested: { [part]: inner } }), { nested: members } as object);
}

export function socketPath(address: string): string {
  return resolve(address.replace(/^unix:\/\//, ""));
}

export class CallFailed extends Error {
  readonly isNotFound: boolean;

  constructor(name: string, socket: string, { details, code }: ServiceError) {
    super(`${name} on ${socket} failed: ${details}`);
    this.isNotFound = code === status.NOT_FOUND;
  }
}

export interface CallOptions {
  readonly headers?: Readonly<Record<string, string>>;
  /** Takes the place of the usual time limit. */
  readonly signal?: AbortSignal;
}

const CALL_TIMEOUT_MS = 120_000;

/** Calls the services of a schema on a Unix socket, each method by its bare name. */
export class SocketClient {
  private readonly client: Client;
  private readonly methods: ServiceDefinition;

  constructor(
    private readonly socket: string,
    schema: object,
  ) {
    const defined = fromJSON(schema as Parameters<typeof fromJSON>[0], { longs: Number, defaults: true });
    this.methods = Object.assign({}, ...Object.values(defined).filter((each) => !("format" in each)));
    const options = { "grpc.max_receive_message_length": 64 * 1024 * 1024, "grpc.enable_http_proxy": 0 };
    this.client = new Client(`unix://${socketPath(socket)}`, credentials.createInsecure(), options);
  }

  /** Rejects with CallFailed. */
  call(name: string, request: JsonObject = {}, { headers = {}, signal }: CallOptions = {}): Promise<JsonObject> {
    const { path, requestSerialize, responseDeserialize } = this.method(name);
    return new Promise((succeed, fail) => {
      signal?.throwIfAborted();
      const cancel = (): void => call.cancel();
      const call = this.client.makeUnaryRequest(
        path,
        requestSerialize,
        responseDeserialize,
        request,
        metadataOf(headers),
        signal ? {} : { deadline: Date.now() + CALL_TIMEOUT_MS },
        (error, reply) => {
          signal?.removeEventListener("abort", cancel);
          if (error) fail(new CallFailed(name, this.socket, error));
          else succeed(isObject(reply) ? reply : {});
        },
      );
      signal?.addEventListener("abort", cancel);
    });
  }

  /** The `data` of each reply of a stream. */
  async *chunks(name: string, request: JsonObject, { headers = {} }: CallOptions): AsyncGenerator<Buffer> {
    const { path, requestSerialize, responseDeserialize } = this.method(name);
    const replies = this.client.makeServerStreamRequest(
      path,
      requestSerialize,
      responseDeserialize,
      request,
      metadataOf(headers),
    );
    try {
      for await (const { data } of replies as AsyncIterable<{ data: Buffer }>) yield data;
    } finally {
      replies.on("error", () => {}).cancel();
    }
  }

  close(): void {
    this.client.close();
  }

  private method(name: string): MethodDefinition<object, object> {
    const method = this.methods[name];
    if (!method) throw new Error(`the schema has no ${name}`);
    return method;
  }
}

function metadataOf(headers: Readonly<Record<string, string>>): Metadata {
  const metadata = new Metadata();
  for (const [key, value] of Object.entries(headers)) metadata.set(key, value);
  return metadata;
}
