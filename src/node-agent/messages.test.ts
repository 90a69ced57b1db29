import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { pack } from "../support/packed.ts";
import { DETAILS_PREFIX, formatOutcome, parseAssignment, parseDetails } from "./messages.ts";

test.each([0, 50, 100, 500])("%i ids come through whole, and no message is too long for the kubelet", (count) => {
  const candidates = Array.from({ length: count }, () => `sha256:${randomBytes(32).toString("hex")}`);
  const { message, line } = formatOutcome({ removed: 1 }, { candidates });
  const { removed, details, detailsInLog } = JSON.parse(message);
  expect(message.length).toBeLessThanOrEqual(4096);
  expect([removed, detailsInLog ?? false]).toEqual([1, count >= 100]);
  expect(parseDetails(details ?? line.slice(DETAILS_PREFIX.length)).candidates).toEqual(candidates);
});

test.each([
  ["damaged", "abc"],
  ["of a later version", pack(2, { candidates: [], mayScan: false })],
  ["too large", pack(1, { candidates: ["a".repeat(3_000_000)], mayScan: false })],
])("what is %s tells nothing, and assigns a whole scan", (_, text) => {
  expect(parseDetails(text)).toBeUndefined();
  expect(parseAssignment(text)).toEqual({ isSurvey: false, verdicts: new Map(), mayScan: true, database: "" });
});

test("only text is a verdict, and only a known outcome is an entry", () => {
  const details = parseDetails(pack(1, { verdicts: { a: null, b: 1, c: "" }, images: [{ outcome: "x" }, 7] }));
  expect(details).toEqual({ verdicts: new Map([["c", ""]]), images: [] });
});
