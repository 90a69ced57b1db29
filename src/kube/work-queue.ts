import { after, backoffMs, untilAborted } from "../support/timer.ts";

export interface WorkQueueOptions {
  /** Reads the current state of a key and acts on it. A rejection is retried with backoff. */
  readonly work: (key: string, signal: AbortSignal) => Promise<void>;
  /** Told of each failure, and whether another try follows. */
  readonly onError: (error: unknown, key: string, willRetry: boolean) => void;
  /** How many keys are worked on at once. One key is never worked on twice at once. */
  readonly concurrency?: number;
  /** Retries before a key is dropped. Unlimited by default. */
  readonly maxRetries?: number;
  readonly firstRetryMs?: number;
  readonly maxRetryMs?: number | ((key: string) => number);
}

/** A failure that no retry can fix. The queue reports it and drops the key. */
export class PermanentError extends Error {}

/** A queue of keys in which a key waits at most once, however often it is added. */
export class WorkQueue {
  private readonly waiting = new Set<string>();
  /** Sees keys that are added later. A new iterator would first pass every key that was taken, which is quadratic. */
  private readonly inTurn = this.waiting.values();
  private readonly active = new Map<string, Promise<void>>();
  /** Added while being worked on, so what the worker read may be out of date. */
  private readonly dirty = new Set<string>();
  private readonly delayed = new Map<string, { readonly atMs: number; readonly cancel: () => void }>();
  private readonly failures = new Map<string, number>();
  private signal?: AbortSignal;
  private isDispatchDue = false;

  constructor(private readonly options: WorkQueueOptions) {}

  /** Keys that wait or are being worked on. Delayed ones do not count. */
  get size(): number {
    return this.waiting.size + this.active.size;
  }

  add(key: string): void {
    if (this.signal?.aborted) return;
    (this.active.has(key) ? this.dirty : this.waiting).add(key);
    if (this.isDispatchDue || !this.hasFreeWorker) return;
    this.isDispatchDue = true;
    // Deferred, so that a burst of changes is merged before any of it is worked on.
    queueMicrotask(() => {
      this.isDispatchDue = false;
      this.dispatch();
    });
  }

  /** Adds a key after a delay of any length. Of two delays for one key, the earlier wins. */
  addAfter(key: string, delayMs: number): void {
    const atMs = Date.now() + delayMs;
    const pending = this.delayed.get(key);
    if (this.signal?.aborted || (pending && pending.atMs <= atMs)) return;
    pending?.cancel();
    const cancel = after(delayMs, () => {
      this.delayed.delete(key);
      this.add(key);
    });
    this.delayed.set(key, { atMs, cancel });
  }

  /** Drops a key's delayed add and its count of failures. */
  forget(key: string): void {
    this.delayed.get(key)?.cancel();
    this.delayed.delete(key);
    this.failures.delete(key);
  }

  /** Works until the signal aborts, then resolves once the work in progress has ended. A queue runs once. */
  async run(signal: AbortSignal): Promise<void> {
    this.signal = signal;
    this.dispatch();
    await untilAborted(signal);
    for (const key of this.delayed.keys()) this.forget(key);
    await Promise.all(this.active.values());
  }

  private get hasFreeWorker(): boolean {
    return this.active.size < (this.options.concurrency ?? 1);
  }

  private dispatch(): void {
    const { signal } = this;
    if (!signal || signal.aborted) return;
    while (this.waiting.size > 0 && this.hasFreeWorker) {
      const key = this.inTurn.next().value as string;
      this.waiting.delete(key);
      this.active.set(
        key,
        Promise.resolve().then(() => this.process(key, signal)),
      );
    }
  }

  private async process(key: string, signal: AbortSignal): Promise<void> {
    try {
      await this.options.work(key, signal);
      this.failures.delete(key);
    } catch (error) {
      if (!signal.aborted) this.retry(key, error);
    }
    this.active.delete(key);
    if (this.dirty.has(key)) this.waiting.add(key);
    this.dirty.delete(key);
    this.dispatch();
  }

  private retry(key: string, error: unknown): void {
    const { maxRetries = Number.POSITIVE_INFINITY, firstRetryMs = 100, maxRetryMs = 60_000 } = this.options;
    const failures = (this.failures.get(key) ?? 0) + 1;
    const willRetry = failures <= maxRetries && !(error instanceof PermanentError);
    if (willRetry) {
      this.failures.set(key, failures);
      this.addAfter(
        key,
        backoffMs(failures, firstRetryMs, typeof maxRetryMs === "number" ? maxRetryMs : maxRetryMs(key)),
      );
    } else this.failures.delete(key);
    this.options.onError(error, key, willRetry);
  }
}
