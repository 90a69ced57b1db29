import fc from "fast-check";
import { RE2JS } from "re2js";
import { expect, test } from "vitest";
import { check } from "../../test/support/properties.ts";
import { compileRegex, RegexError } from "./regex.ts";
import { compileWildcard, matchesWildcard } from "./wildcard.ts";

test("RE2's syntax, not JavaScript's", () => {
  expect(compileRegex("(?i)^[[:alpha:]]+$").test("aB")).toBe(true);
  expect(() => compileRegex("a(?=b)")).toThrow(RegexError);
  expect(compileRegex("^(a+)+$").test(`${"a".repeat(5000)}b`)).toBe(false);
});

test("replacement expands groups as Go does", () => {
  const regex = compileRegex("(?P<word>[a-z]+)(\\d*)");
  expect(regex.replace("ab1 c", (match) => regex.expand("${2}$word$$$1x", match))).toBe("1ab$ c$");
});

test("the native shortcut never changes an answer", () => {
  const joined = (...pieces: string[]) =>
    fc.array(fc.constantFrom(...pieces), { maxLength: 6 }).map((list) => list.join(""));
  const pattern = joined(
    "a",
    "b",
    ".",
    "*",
    "+",
    "?",
    "|",
    "(",
    ")",
    "^",
    "$",
    "[a-z]",
    "[^a]",
    "[",
    "]",
    "-",
    "\\d",
    "\\s",
    "\\.",
    "\\",
    "{2}",
    "{1,}",
    "{",
    "z-a",
  );
  const answer = (work: () => boolean) => {
    try {
      return work();
    } catch {
      return "invalid";
    }
  };
  check(
    fc.property(pattern, joined("a", "b", "1", ".", "-", " ", "\n", "\r", "😀"), (source, text) => {
      expect(answer(() => compileRegex(source).test(text))).toBe(
        answer(() => RE2JS.compile(source).matcher(text).find()),
      );
    }),
    4000,
  );
});

test("a wildcard matches as the equal regular expression does", () => {
  const word = (...letters: string[]) =>
    fc.array(fc.constantFrom(...letters), { maxLength: 6 }).map((list) => list.join(""));
  check(
    fc.property(fc.oneof(word("a", "b", "*", "?"), word("a", "b", "*")), word("a", "b", "😀"), (pattern, text) => {
      const expected = new RegExp(`^${pattern.replaceAll("?", ".").replaceAll("*", ".*")}$`, "u").test(text);
      expect([matchesWildcard(pattern, text), compileWildcard(pattern)(text)]).toEqual([expected, expected]);
    }),
    1000,
  );
});
