import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { packRun, unpackRun } from "./image-history.ts";

const entry = (seed) => {
  const hash = createHash("sha256").update(`${seed}`).digest("hex");
  return { name: `registry.test/${hash}:1`, id: hash.slice(0, 12), bytes: 5, outcome: "removed", cause: "unused" };
};
const runOf = (count, imagesOf) => ({
  ...{ job: "job", startedBy: "the schedule", startedAt: "a", endedAt: "b", phase: "Completed", message: "m" },
  dryRun: false,
  nodes: Array.from({ length: count }, (_, i) => ({ node: `node-${i}`, images: imagesOf(i) })),
});

test("images that many nodes lose take little room", () => {
  const images = Array.from({ length: 50 }, (_, i) => entry(i));
  const run = runOf(200, () => images);
  expect(unpackRun(packRun(run, 10_000))).toEqual(run);
});

test("past the limit the longest lists are cut, and say by how much", () => {
  const run = runOf(2, (node) => Array.from({ length: node === 0 ? 3 : 500 }, (_, i) => entry(`${node}/${i}`)));
  const packed = packRun(run, 5000);
  const [short, long] = unpackRun(packed).nodes;
  expect(packed.length).toBeLessThanOrEqual(5000);
  expect([short, long.images.length + long.omitted]).toEqual([run.nodes[0], 500]);
  expect(long.images.length).toBeGreaterThan(10);
});
