import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { VerdictBook } from "./verdicts.ts";

const DAY = 24 * 3_600_000;

function bookOf(...told) {
  const book = new VerdictBook("key", 0);
  for (const [node, cause] of told) book.add(node, new Map([["image", cause]]));
  return book;
}

test.each([
  ["one node's word holds for it alone", [["a", "CVE"]], ["CVE", undefined]],
  [
    "however often it says it",
    [
      ["a", "CVE"],
      ["a", "CVE"],
    ],
    ["CVE", undefined],
  ],
  [
    "two that agree speak for all",
    [
      ["a", ""],
      ["b", ""],
    ],
    ["", ""],
  ],
  [
    "in the shorter of their words",
    [
      ["a", "CVE"],
      ["b", "CVE and much more"],
    ],
    ["CVE", "CVE"],
  ],
  [
    "two that differ do not",
    [
      ["a", "CVE"],
      ["b", ""],
    ],
    ["CVE", undefined],
  ],
  [
    "and a third decides",
    [
      ["a", "CVE"],
      ["b", ""],
      ["c", ""],
    ],
    ["", ""],
  ],
  [
    "what is agreed is not overturned",
    [
      ["b", ""],
      ["c", ""],
      ["a", "CVE"],
      ["d", "CVE"],
    ],
    ["", ""],
  ],
])("%s", (_, told, expected) => {
  for (const book of [bookOf(...told), VerdictBook.parse(bookOf(...told).format(), "key", DAY)])
    expect(["a", "other"].map((node) => book.verdictFor(node, "image"))).toEqual(expected);
});

test.each([
  ["another key", (text) => VerdictBook.parse(text, "other", 0)],
  ["a week", (text) => VerdictBook.parse(text, "key", 7 * DAY)],
  ["damage", (text) => VerdictBook.parse(text.slice(0, -12), "key", 0)],
])("%s empties the store", (_, parse) => {
  expect(parse(bookOf(["a", "CVE"]).format()).verdictFor("a", "image")).toBeUndefined();
});

test("a full store keeps what is agreed, and then what was used last", () => {
  const book = bookOf(["a", ""], ["b", ""]);
  const ids = Array.from({ length: 500 }, (_, i) => createHash("sha256").update(`${i}`).digest("hex"));
  book.add("flood", new Map(ids.map((id) => [id, ""])));
  book.touch([ids[0]]);
  const text = book.format(4000);
  const kept = VerdictBook.parse(text, "key", 0);
  expect(text.length).toBeLessThanOrEqual(4000);
  expect(["image", ids[0], ids[1], ids[499]].map((id) => kept.verdictFor("flood", id))).toEqual([
    "",
    "",
    undefined,
    "",
  ]);
});
