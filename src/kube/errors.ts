import { type Json, stringAt } from "../values/json.ts";

/** The API server answered with a failure. The message is the server's own. */
export class ApiError extends Error {
  override readonly name = "ApiError";
  /** Such as `NotFound`, `AlreadyExists` or `Conflict`. */
  readonly reason: string;

  constructor(
    readonly code: number,
    /** The Status object, or the text of a reply that was none. */
    readonly status: Json,
  ) {
    super(stringAt(status, "message") ?? `the API server answered ${code}: ${String(status).trim().slice(0, 200)}`);
    this.reason = stringAt(status, "reason") ?? "";
  }
}

export function hasStatus(error: unknown, ...codes: readonly number[]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.code);
}

export function isNotFound(error: unknown): boolean {
  return hasStatus(error, 404);
}

/** A 404 about an object. One about a path says only that this server does not serve the type, in this version, now. */
export function isObjectMissing(error: unknown): boolean {
  return (
    hasStatus(error, 404) && error.reason !== "" && !error.message.includes("could not find the requested resource")
  );
}

/** A create in a namespace that is being deleted. */
export function isNamespaceTerminating(error: unknown): boolean {
  return hasStatus(error, 403) && error.message.includes("being terminated");
}

/** A stale resourceVersion, a failed precondition, or a name that is taken. */
export function isConflict(error: unknown): boolean {
  return hasStatus(error, 409);
}

/** Repeats a read-change-write for as long as it loses the race, up to a limit. */
export async function retryOnConflict<T>(work: () => Promise<T>, attempts = 8): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await work();
    } catch (error) {
      if (!isConflict(error) || attempt >= attempts) throw error;
    }
  }
}

export class TooLong extends Error {
  constructor(maxBytes: number) {
    super(`response length must be less than max allowed response length of ${maxBytes}`);
  }
}
