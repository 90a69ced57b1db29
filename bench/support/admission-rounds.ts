// One round of load on a webhook, straight or through the API server, with every verdict checked.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { type JsonObject, objectAt } from "../../src/values/json.ts";
import { nameOf } from "../../src/values/objects.ts";
import type { ControlPlane } from "../../test/support/control-plane.ts";
import { isDenial, type Webhook } from "./admission.ts";
import { cpuSeconds, untilIdle } from "./cluster.ts";
import { admissionReview, applyLoad, httpRequest, type Load, type Target } from "./load.ts";

export interface Round extends Load {
  /** For each request, with whatever the server does after its replies. */
  readonly cpuMicroseconds: number;
}

const SERIAL = "-serial-";
const SERIAL_DIGITS = 8;
let serial = 0;

export const cpuOf = ({ cpuMicroseconds }: Round): number => cpuMicroseconds;
export const timeOf = ({ perSecond }: Load): number => 1e6 / perSecond;
export const p99Of = ({ p99Ms }: Load): number => p99Ms;

/** No two real requests have one name or uid, so that Events cannot merge them. */
function rename(request: Buffer): void {
  const digits = String(serial++).padStart(SERIAL_DIGITS, "0");
  for (let at = request.indexOf(SERIAL); at >= 0; at = request.indexOf(SERIAL, at + 1))
    request.write(digits, at + SERIAL.length);
}

export function reviewsOf(
  path: string,
  pods: readonly JsonObject[],
  isReal: boolean,
): Pick<Target, "requests" | "onSend"> {
  const requests = pods.map((pod) => {
    const name = nameOf(pod) + SERIAL + "0".repeat(SERIAL_DIGITS);
    const metadata = { ...objectAt(pod, "metadata"), name, uid: name };
    return httpRequest(path, admissionReview(isReal ? { ...pod, metadata } : pod, isReal));
  });
  return { requests, onSend: isReal ? rename : undefined };
}

export function straight(
  to: Webhook,
  pods: readonly JsonObject[],
  denials: readonly boolean[],
  isReal = false,
): Webhook & Target {
  return {
    ...to,
    ...reviewsOf(to.path, pods, isReal),
    onReply: (index, status, body) => assert.equal(isDenial(status, body), denials[index]),
  };
}

/** Creates that are stored, each under a name that the API server makes. */
export function throughApiServer(
  plane: ControlPlane,
  namespace: string,
  pods: readonly JsonObject[],
  denials: readonly boolean[],
): Target {
  const headers = `Authorization: Bearer ${plane.token}\r\n`;
  return {
    port: plane.port,
    ca: readFileSync(plane.caFile, "utf8"),
    requests: pods.map((pod) => {
      const metadata = { labels: objectAt(pod, "metadata", "labels") ?? {}, generateName: `${nameOf(pod)}-` };
      return httpRequest(`/api/v1/namespaces/${namespace}/pods`, { ...pod, metadata }, { headers });
    }),
    onReply: (index, status, body) =>
      assert.ok(denials[index] ? body.includes("denied") : status === 201, `Pod ${index} in ${namespace}: ${body}`),
  };
}

export async function costedRound(target: Target & Pick<Webhook, "pid">, durationMs: number): Promise<Round> {
  const before = cpuSeconds(target.pid);
  const load = await applyLoad(target, durationMs);
  await untilIdle(target.pid);
  return { ...load, cpuMicroseconds: ((cpuSeconds(target.pid) - before) * 1e6) / load.count };
}
