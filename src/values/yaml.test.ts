import fc from "fast-check";
import { expect, test } from "vitest";
import { check, jsonOf } from "../../test/support/properties.ts";
import { type Json, stringAt } from "./json.ts";
import { canonicalJson } from "./json-text.ts";
import { parseBlockYaml } from "./yaml/block.ts";
import { parseAnyYaml } from "./yaml/general.ts";
import { parseYaml, stringifyYaml } from "./yaml.ts";

test.each([
  ["0644", 420],
  ["0o644", 420],
  ["0x1F", 31],
  ["08", 8],
  ["1e3", 1000],
  ["1_000", 1000],
  ["-1.5", -1.5],
  ["9007199254740993", 9007199254740993n],
  ["yes", true],
  ["y", true],
  ["Off", false],
  ["~", null],
  ["2024-01-01", "2024-01-01"],
  ["1:30", "1:30"],
  ["1.2.3", "1.2.3"],
  ['"yes"', "yes"],
])("%s reads as kubectl reads it, in both readers", (text, value) => {
  expect(parseBlockYaml(`v: ${text}`)).toEqual({ v: value });
  expect(parseAnyYaml(`{v: ${text} }`)).toEqual([{ v: value }]);
});

test("keys are text, whatever they spell", () => {
  expect(canonicalJson(parseYaml("on: 1\n__proto__: 2\n010: 3"))).toBe('{"8":3,"__proto__":2,"true":1}');
});

test("keys that differ only beyond ASCII stay apart, and a short text sees nothing of a longer one", () => {
  const keys = ["né", "nè", "nÿ", "n\u013a", "n\u0123"];
  const source = keys.map((key) => `${key}: ${key}\n`).join("");
  expect(parseBlockYaml(source)).toEqual(Object.fromEntries(keys.map((key) => [key, key])));
  expect(parseBlockYaml(`a: ${"b".repeat(100_000)}\nc: d`).c).toBe("d");
  expect(parseBlockYaml("a:")).toEqual({ a: null });
});

const PIECES = [
  "a",
  "b c",
  "1",
  "no",
  "-",
  "- ",
  ": ",
  ":",
  " #",
  "#",
  "'",
  '"',
  "\\",
  "[",
  "]",
  ",",
  "{}",
  " ",
  "\n",
  "|",
  ">",
  "*",
  "é",
  "...",
  "~",
  "\t",
];
const text = fc.array(fc.constantFrom(...PIECES), { maxLength: 4 }).map((pieces) => pieces.join(""));
const documents = jsonOf(fc.oneof(text, fc.constantFrom(null, true, -3, 0.5, 2n ** 60n)), text).map((value) => ({
  root: value,
}));

test("what is written reads back the same", () => {
  check(
    fc.property(
      documents,
      (value) => void expect(canonicalJson(parseYaml(stringifyYaml(value)))).toBe(canonicalJson(value)),
    ),
    1000,
  );
});

test("so does what is written for people to edit, whose short lists take one line", () => {
  const written = (value: Json): string => stringifyYaml(value, { byHand: true });
  expect(written({ a: ["", "*", "no", "pods/x"], b: "x ? 'y' : z" })).toBe(
    `a: ["", "*", "no", pods/x]\nb: |-\n  x ? 'y' : z\n`,
  );
  check(
    fc.property(documents, (value) => void expect(canonicalJson(parseYaml(written(value)))).toBe(canonicalJson(value))),
    1000,
  );
});

/** Whatever the block reader accepts, js-yaml reads the same. Gives whether it accepted. */
function agrees(source: string): boolean {
  const fast = parseBlockYaml(source);
  if (fast !== undefined) expect(canonicalJson(parseAnyYaml(source)[0] ?? null), source).toBe(canonicalJson(fast));
  return fast !== undefined;
}

test("the block reader agrees with js-yaml on damaged documents", () => {
  let accepted = 0;
  check(
    fc.property(documents, fc.nat(), fc.nat(2), text, (value, position, removed, inserted) => {
      const source = stringifyYaml(value);
      const at = position % source.length;
      accepted += Number(agrees(source.slice(0, at) + inserted + source.slice(at + removed)));
    }),
    3000,
  );
  expect(accepted).toBeGreaterThan(300);
});

test("the block reader agrees with js-yaml on lines in any arrangement", () => {
  const content = fc.constantFrom(
    "k: v",
    "k:",
    "j: 1 # c",
    "- x",
    "-",
    "- k: v",
    "- - y",
    "k: |",
    "k: >-",
    "- >",
    "more text",
    "# c",
    "",
    '"q": [a, "b"]',
    "k: 'it''s'",
  );
  const line = fc.tuple(fc.constantFrom("", "", " ", "  ", "  ", "    "), content).map((parts) => parts.join(""));
  let accepted = 0;
  check(
    fc.property(fc.array(line, { maxLength: 6 }), (lines) => {
      accepted += Number(agrees(lines.join("\n")));
    }),
    5000,
  );
  expect(accepted).toBeGreaterThan(500);
});

test("both readers give each key and item its line", () => {
  const source = "# c\na:\n  - x: 1\n\n    z: |\n      text\n  # c\n  - k\nb: 2\n";
  for (const read of [parseBlockYaml, (...args) => parseAnyYaml(...args)[0]]) {
    const lines = new Map();
    const root = read(source, lines);
    expect([root, root.a, root.a[0]].map((node) => Object.fromEntries(lines.get(node)))).toEqual([
      { a: 2, b: 9 },
      { 0: 3, 1: 8 },
      { x: 3, z: 5 },
    ]);
  }
});

test.each([
  ["in double quotes", (run: string) => `"${run}"`, "x", "x"],
  ["of escapes", (run: string) => `"${run}"`, "\\n", "\n"],
  ["in single quotes", (run: string) => `'${run}'`, "x", "x"],
])("a scalar of ten million characters %s is read", (_name, quote, written, meant) => {
  const read = parseYaml(`key: ${quote(written.repeat(10_000_000))}\n`);
  expect(stringAt(read, "key") === meant.repeat(10_000_000)).toBe(true);
});
