import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { forEachConcurrently } from "../support/concurrently.ts";
import { after, sleep } from "../support/timer.ts";
import { RateLimit } from "./rate-limit.ts";
import { PermanentError, WorkQueue } from "./work-queue.ts";

const DAY_MS = 86_400_000;

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function start(work, options = {}) {
  const stop = new AbortController();
  const errors = [];
  const queue = new WorkQueue({ work, onError: (_error, key, willRetry) => errors.push([key, willRetry]), ...options });
  return { queue, errors, stop, done: queue.run(stop.signal) };
}

test("a timer waits out 90 days, and can be cancelled on the way", async () => {
  const [fires, cancelled] = [vi.fn(), vi.fn()];
  after(90 * DAY_MS, fires);
  const cancel = after(90 * DAY_MS, cancelled);
  await vi.advanceTimersByTimeAsync(90 * DAY_MS - 1);
  cancel();
  expect(fires).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(1);
  expect([fires.mock.calls.length, cancelled.mock.calls.length]).toEqual([1, 0]);
});

test("a burst of adds is one run, and adds during a run are one more, never at the same time", async () => {
  const log = [];
  const { queue } = start(
    async () => {
      log.push("start");
      await sleep(10);
      log.push("end");
    },
    { concurrency: 4 },
  );
  for (let i = 0; i < 5; i++) queue.add("a");
  await vi.advanceTimersByTimeAsync(5);
  for (let i = 0; i < 5; i++) queue.add("a");
  await vi.advanceTimersByTimeAsync(100);
  expect(log).toEqual(["start", "end", "start", "end"]);
});

test("failures are retried up to the limit, and permanent ones are not", async () => {
  const { queue, errors } = start((key) => Promise.reject(key === "hopeless" ? new PermanentError() : new Error()), {
    maxRetries: 2,
  });
  queue.add("hopeless");
  queue.add("flaky");
  await vi.advanceTimersByTimeAsync(60_000);
  expect(errors).toEqual([
    ["hopeless", false],
    ["flaky", true],
    ["flaky", true],
    ["flaky", false],
  ]);
});

test("stopping waits for the work in progress and starts no more", async () => {
  const finished = [];
  const { queue, stop, done } = start((key) => sleep(10).then(() => finished.push(key)));
  queue.add("a");
  queue.add("b");
  queue.addAfter("c", DAY_MS);
  await vi.advanceTimersByTimeAsync(1);
  stop.abort();
  await Promise.all([done.then(() => finished.push("stopped")), vi.advanceTimersByTimeAsync(100)]);
  expect(finished).toEqual(["a", "stopped"]);
  expect(vi.getTimerCount()).toBe(0);
});

test("a rate limit lets a burst through and spaces out the rest", () => {
  const limit = new RateLimit(10, 2);
  expect([0, 0, 0, 0, 10_000].map((nowMs) => limit.reserve(nowMs))).toEqual([0, 0, 100, 200, 0]);
});

test("after a failure, concurrent work starts nothing new", async () => {
  const started = [];
  const work = async (item) => {
    started.push(item);
    await sleep(item === 0 ? 1 : 10);
    if (item === 0) throw new Error("first");
  };
  await Promise.all([
    expect(forEachConcurrently([0, 1, 2, 3], 2, work)).rejects.toThrow("first"),
    vi.advanceTimersByTimeAsync(100),
  ]);
  expect(started).toEqual([0, 1]);
});

test("keys are taken in the order of their arrival, also after the queue has run empty", async () => {
  const taken = [];
  const { queue } = start(async (key) => void taken.push(key), { concurrency: 3 });
  const bursts = [1, 2000, 2, 700].map((size) => Array.from({ length: size }, (_, at) => `key-${at}`));
  for (const burst of bursts) {
    for (const key of burst) queue.add(key);
    await vi.advanceTimersByTimeAsync(1);
  }
  expect(taken).toEqual(bursts.flat());
});
