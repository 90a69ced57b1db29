import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test } from "vitest";
import { Batcher } from "./batch.ts";

async function stepsFor(arrivals) {
  const steps = [];
  let nowMs = 0;
  const batcher = new Batcher(() => nowMs);
  for (const { name, bytes = 100, takesMs = 0.1, isAbandoned, isAsync } of arrivals) {
    const prepare = () => {
      nowMs += takesMs;
      steps.push(`judge ${name}`);
      const send = () => steps.push(`send ${name}`);
      if (isAsync) Promise.resolve().then(send);
      return isAbandoned || isAsync ? undefined : send;
    };
    batcher.add({ bytes, prepare });
  }
  await nextTurn();
  return steps.join(", ");
}

test.each([
  ["judges a batch before it sends", [{ name: "a" }, { name: "b" }], "judge a, judge b, send a, send b"],
  [
    "holds no reply for a second slow request",
    [{ name: "a" }, { name: "b", takesMs: 50 }, { name: "c", takesMs: 50 }],
    "judge a, judge b, send a, send b, judge c, send c",
  ],
  [
    "answers small requests before large ones",
    [{ name: "large", bytes: 1e6 }, { name: "larger", bytes: 2e6 }, { name: "small" }],
    "judge small, send small, judge large, send large, judge larger, send larger",
  ],
  [
    "does not hold up a reply that is a promise",
    [{ name: "a", isAsync: true }, { name: "b" }],
    "judge a, send a, judge b, send b",
  ],
  ["goes on after one with no reply", [{ name: "a", isAbandoned: true }, { name: "b" }], "judge a, judge b, send b"],
])("%s", async (_name, arrivals, expected) => {
  expect(await stepsFor(arrivals)).toBe(expected);
});
