import fc from "fast-check";
import { expect, test } from "vitest";
import { check } from "../../test/support/properties.ts";
import { readSections } from "./sections.ts";

const SEPARATORS = ["---", "---  ", "--- # next", "\ufeff---"];
const OTHERS = ["a: b", "", "----", " ---", "a ---", "a --- # b", "--- a", "---#", "a\u2028---", "a\ufeff---"];

test("a file splits at its separator lines alone, wherever its pieces end", () => {
  const lines = fc.array(fc.constantFrom(...SEPARATORS, ...OTHERS), { maxLength: 8 });
  check(
    fc.property(lines, fc.nat(60), (written, cut) => {
      const expected = [{ text: "", firstLine: 1 }];
      for (const [index, line] of written.entries()) {
        if (SEPARATORS.includes(line)) expected.push({ text: "", firstLine: index + 2 });
        else expected.at(-1).text += `${line}\n`;
      }
      const text = written.map((line) => `${line}\n`).join("");
      expect([...readSections("file", [text.slice(0, cut), text.slice(cut)])]).toEqual(expected);
    }),
    1000,
  );
});
