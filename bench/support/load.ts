import { randomUUID } from "node:crypto";
import tls from "node:tls";
import type { JsonObject } from "../../src/values/json.ts";
import { nameOf, namespaceOf } from "../../src/values/objects.ts";

export interface Target {
  readonly port: number;
  readonly ca: string;
  /** Whole HTTP requests, sent in turn. */
  readonly requests: readonly Buffer[];
  /** Connections, each with one request in flight. */
  readonly clients?: number;
  /** May rewrite a request, at the same length, before each time that it is sent. */
  readonly onSend?: (request: Buffer) => void;
  /** Told of each reply, with the index of its request. */
  readonly onReply?: (index: number, status: number, body: Buffer) => void;
}

export interface Load {
  readonly count: number;
  readonly perSecond: number;
  readonly p99Ms: number;
}

const CLIENTS = 16;

export function httpRequest(path: string, body: JsonObject, { method = "POST", headers = "" } = {}): Buffer {
  const text = JSON.stringify(body);
  return Buffer.from(
    `${method} ${path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n${headers}Content-Length: ${Buffer.byteLength(text)}\r\n\r\n${text}`,
  );
}

/** What an API server sends for the creation of a Pod that it has filled in. */
export function admissionReview(pod: JsonObject, isReal = false): JsonObject {
  const kind = { group: "", version: "v1", kind: "Pod" };
  const resource = { group: "", version: "v1", resource: "pods" };
  const request = {
    ...{ uid: randomUUID(), kind, resource, requestKind: kind, requestResource: resource },
    ...{ name: nameOf(pod), namespace: namespaceOf(pod), operation: "CREATE" },
    userInfo: { username: "kubernetes-admin", uid: "admin", groups: ["system:masters", "system:authenticated"] },
    ...{
      object: pod,
      oldObject: null,
      dryRun: !isReal,
      options: { kind: "CreateOptions", apiVersion: "meta.k8s.io/v1", ...(!isReal && { dryRun: ["All"] }) },
    },
  };
  return { kind: "AdmissionReview", apiVersion: "admission.k8s.io/v1", request };
}

/** The status and body of a reply, once all of it is there. A chunked body keeps its framing. */
function readReply(data: Buffer): [status: number, body: Buffer] | undefined {
  const bodyAt = data.indexOf("\r\n\r\n") + 4;
  if (bodyAt < 4) return undefined;
  const head = data.toString("latin1", 0, bodyAt);
  const length = /content-length: (\d+)/i.exec(head)?.[1];
  const complete = length
    ? data.length >= bodyAt + Number(length)
    : data.toString("latin1", data.length - 7) === "\r\n0\r\n\r\n";
  return complete ? [Number(head.slice(9, 12)), data.subarray(bodyAt)] : undefined;
}

/**
 * Keeps one request in flight on each connection. It speaks HTTP by hand, as Node's client costs more than the
 * servers that are measured. Rejects if a connection fails.
 */
export async function applyLoad(target: Target, durationMs: number): Promise<Load> {
  const { port, ca, requests, onSend, onReply, clients = CLIENTS } = target;
  const latenciesMs: number[] = [];
  const startMs = performance.now();
  let next = 0;
  const client = (): Promise<void> =>
    new Promise((resolve, reject) => {
      let received: Buffer | undefined;
      let index = 0;
      let sentAtMs = 0;
      const send = (): void => {
        index = next++ % requests.length;
        sentAtMs = performance.now();
        const request = requests[index];
        if (request && (sentAtMs - startMs < durationMs || next <= requests.length)) {
          onSend?.(request);
          socket.write(request);
        } else {
          resolve();
          socket.destroy();
        }
      };
      const socket = tls.connect({ host: "127.0.0.1", port, ca }, send).setNoDelay();
      socket.on("error", reject).on("close", () => reject(new Error("the server closed a connection")));
      socket.on("data", (chunk: Buffer) => {
        received = received ? Buffer.concat([received, chunk]) : chunk;
        const reply = readReply(received);
        if (!reply) return;
        received = undefined;
        latenciesMs.push(performance.now() - sentAtMs);
        onReply?.(index, ...reply);
        send();
      });
    });
  await Promise.all(Array.from({ length: clients }, client));
  const count = latenciesMs.length;
  const perSecond = (count * 1000) / (performance.now() - startMs);
  return { count, perSecond, p99Ms: Float64Array.from(latenciesMs).sort()[Math.floor(count * 0.99)] ?? Number.NaN };
}
