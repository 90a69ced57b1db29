import fc from "fast-check";
import { expect, test } from "vitest";
import { check } from "../../../test/support/properties.ts";
import { assignmentFor, planSharedProgress } from "./scan-plan.ts";
import { VerdictBook } from "./verdicts.ts";

const runIn = (phase, more = {}) => ({ phase, createdMs: 0, failure: "", waiting: "", ...more });
const causeOf = (id) => (id % 3 === 0 ? "CVE" : "");

function planner(holdings, book, maxConcurrentNodes = 0) {
  const nodes = holdings.map((_, i) => `${i}`);
  const candidatesOn = (node) => holdings[node]?.map(String);
  const [mains, surveys] = [new Map(), new Map()];
  const terms = { successRatio: 1, nodeDeadlineMs: 1e9, maxConcurrentNodes };
  const plan = (nowMs = 0) =>
    planSharedProgress(
      { terms, nodes, runs: mains, launches: new Map(), nowMs },
      { runs: surveys, launches: new Map(), candidatesOn },
      book,
    );
  return { nodes, candidatesOn, mains, surveys, plan };
}

/** Runs a job in which Pods end one at a time, in the order that `pick` gives. */
function simulate(holdings, book, limit, pick) {
  const { candidatesOn, mains, surveys, plan } = planner(holdings, book, limit);
  const [scans, removed, running] = [[], [], []];
  for (let progress = plan(); progress.phase === "Running"; progress = plan()) {
    for (const node of progress.toLaunch) {
      const pods = surveys.has(node) ? mains : surveys;
      pods.set(node, runIn("Running"));
      running.push({ node, pods, ...assignmentFor({ node, candidates: candidatesOn(node) }, book, "db") });
    }
    expect(running.length).toBeGreaterThan(0);
    expect(running.length).toBeLessThanOrEqual(limit || holdings.length);
    const [{ node, pods, verdicts, mayScan }] = running.splice(pick() % running.length, 1);
    pods.set(node, runIn("Succeeded"));
    if (pods === surveys) continue;
    const own = new Map(candidatesOn(node).flatMap((id) => (verdicts.has(id) || !mayScan ? [] : [[id, causeOf(id)]])));
    book.add(node, own);
    scans.push(...own.keys());
    removed.push(...[...verdicts, ...own].filter(([, cause]) => cause).map(([id]) => `${node}/${id}`));
  }
  return { scans, removed: removed.sort() };
}

test("in any order, every node loses just its vulnerable images, after four scans of each at most, and none next time", () => {
  const clusters = fc.array(fc.uniqueArray(fc.nat(8)), { maxLength: 25, size: "max" });
  return check(
    fc.property(clusters, fc.nat(4), fc.infiniteStream(fc.nat()), (holdings, limit, order) => {
      const book = new VerdictBook("key", 0);
      const due = holdings.flatMap((ids, node) => ids.filter(causeOf).map((id) => `${node}/${id}`)).sort();
      const [first, second] = [1, 2].map(() => simulate(holdings, book, limit, () => order.next().value));
      expect([first.removed, second.removed, second.scans]).toEqual([due, due, []]);
      for (const id of first.scans) expect(first.scans.filter((other) => other === id).length).toBeLessThanOrEqual(4);
    }),
    60,
  );
});

test.each([
  ["are waited for while they scan", runIn("Running"), 0, []],
  ["for an hour at most", runIn("Running"), 3_600_000, ["3", "4", "5", "6"]],
  ["hold nobody up once they have given no verdict", runIn("Succeeded"), 0, ["3", "4", "5", "6"]],
  ["or have failed", runIn("Failed", { failure: "no" }), 0, ["3", "4", "5", "6"]],
  ["are replaced if they had no room", runIn("Failed", { failure: "no", foundNoRoom: true }), 0, ["3", "4", "5"]],
])("three nodes with an image %s", (_, run, nowMs, expected) => {
  const { nodes, mains, surveys, plan } = planner(Array(7).fill([1]), new VerdictBook("key", 0));
  for (const node of nodes) surveys.set(node, runIn("Succeeded"));
  for (const node of nodes.slice(0, 3)) mains.set(node, run);
  expect(plan(nowMs).toLaunch).toEqual(expected);
});

test("a node whose survey tells nothing, as one of an earlier version, scans for itself", () => {
  const book = new VerdictBook("key", 0);
  const { surveys, plan } = planner([undefined], book);
  surveys.set("0", runIn("Succeeded"));
  expect([plan().toLaunch, assignmentFor({ node: "0" }, book, "db").mayScan]).toEqual([["0"], true]);
});
