import { expect, test } from "vitest";
import { parseTrivyReport } from "./trivy.ts";

const found = (VulnerabilityID, Severity) => ({ VulnerabilityID, Severity });
const parse = (fields) => parseTrivyReport(JSON.stringify({ SchemaVersion: 2, ...fields }));

test.each([
  ["an image with no packages", {}, [], false],
  ["Go's null for an empty list", { Results: [{ Vulnerabilities: null }, {}] }, [], false],
  [
    "findings in several targets",
    {
      Results: [{ Vulnerabilities: [found("A", "LOW"), found("B", "HIGH")] }, { Vulnerabilities: [found("A", "LOW")] }],
    },
    ["B (HIGH)", "A (LOW)"],
    false,
  ],
  ["an operating system past its end of life", { Metadata: { OS: { EOSL: true } }, Results: null }, [], true],
])("a report is read: %s", (_, fields, vulnerabilities, isEndOfLife) => {
  expect(parse(fields)).toEqual({ vulnerabilities, isEndOfLife });
});

test("a report on the image that a tag has moved to is no verdict", () => {
  const text = JSON.stringify({ SchemaVersion: 2, Metadata: { ImageID: `sha256:${"a".repeat(64)}` } });
  expect(parseTrivyReport(text, "a".repeat(64)).vulnerabilities).toEqual([]);
  expect(() => parseTrivyReport(text, "b".repeat(64))).toThrow("it is of another image");
});

test.each([
  [{ SchemaVersion: 3 }, "SchemaVersion 2, found 3"],
  [{ SchemaVersion: undefined }, "SchemaVersion 2, found none"],
  [{ Results: { a: [] } }, "Results: expected a list of maps"],
  [{ Results: [{ Vulnerabilities: 7 }] }, "Results.Vulnerabilities: expected a list of maps"],
  [{ Metadata: { OS: { EOSL: "yes" } } }, "Metadata.OS.EOSL: expected true or false"],
])("a report of another shape does not pass for a clean image: %j", (fields, message) => {
  expect(() => parse(fields)).toThrow(message);
});
