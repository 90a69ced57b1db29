import { isObject, type Json, type JsonObject } from "../../values/json.ts";
import { parseJson, stringifyJson } from "../../values/json-text.ts";
import type { Handler, Reply } from "./endpoint.ts";

/** The answer to an AdmissionRequest. */
export interface Decision {
  /** Present when the request is denied. */
  readonly denial?: string;
  readonly warnings?: readonly string[];
  readonly patch?: readonly object[];
  readonly auditAnnotations?: Readonly<Record<string, string>>;
}

export const ALLOW: Decision = {};

const ENVELOPE = '{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":';

/** The `request` of an AdmissionReview, or nothing for a body that is none. */
export function parseReview(body: string): JsonObject | undefined {
  let review: Json;
  try {
    review = parseJson(body);
  } catch {
    return undefined;
  }
  const request = isObject(review) ? review.request : undefined;
  return isObject(request) && typeof request.uid === "string" ? request : undefined;
}

export const NOT_A_REVIEW: Reply = { status: 400, body: "the body is not an AdmissionReview with a request" };

export function replyTo(request: JsonObject, decision: Decision, after?: () => void): Reply {
  if (decision === ALLOW)
    return { status: 200, body: `${ENVELOPE}{"uid":${JSON.stringify(request.uid)},"allowed":true}}`, after };
  const { denial, warnings, patch, auditAnnotations } = decision;
  const response = {
    uid: request.uid,
    allowed: denial === undefined,
    status: denial === undefined ? undefined : { status: "Failure", message: denial },
    // The API server drops a warning that holds a control character.
    warnings: warnings?.length ? warnings.map((warning) => warning.replace(/\s*\p{Cc}[\s\p{Cc}]*/gu, " ")) : undefined,
    auditAnnotations,
  };
  const text = JSON.stringify(response);
  if (!patch?.length) return { status: 200, body: `${ENVELOPE}${text}}`, after };
  const encoded = Buffer.from(stringifyJson(patch)).toString("base64");
  return { status: 200, body: `${ENVELOPE}${text.slice(0, -1)},"patchType":"JSONPatch","patch":"${encoded}"}}`, after };
}

/** The request cannot be judged now, and may be in a moment. Unlike a failure, no failure policy lets it in. */
export class RetryLater extends Error {}

/** Kubernetes' clients repeat a request by themselves on this status. */
export function replyToRetry(request: JsonObject, error: unknown): Reply {
  if (!(error instanceof RetryLater)) throw error;
  const status = {
    status: "Failure",
    code: 429,
    reason: "TooManyRequests",
    message: error.message,
    details: { retryAfterSeconds: 1 },
  };
  return { status: 200, body: `${ENVELOPE}${JSON.stringify({ uid: request.uid, allowed: false, status })}}` };
}

/** A route that answers AdmissionReviews. `decide` gets the AdmissionRequest. */
export function reviewHandler(decide: (request: JsonObject) => Decision | Promise<Decision>): Handler {
  return async (_path, body) => {
    const request = parseReview(body);
    return request ? replyTo(request, await decide(request)) : NOT_A_REVIEW;
  };
}
