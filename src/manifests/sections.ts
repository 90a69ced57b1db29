import { InputProblem } from "./problem.ts";
import { displayName, readText } from "./text.ts";

/** In characters. A List of a large cluster's Pods is one document. */
export const MAX_DOCUMENT_LENGTH = 256 * 1024 * 1024;

/** The text between two `---` lines. */
export interface Section {
  readonly text: string;
  readonly firstLine: number;
}

/** It begins with the dashes, which lets the search skip ahead. */
const SEPARATOR = /---(?<=(?:^|\n)(\ufeff?)---)(?: +#.*| *)\n/g;

function countLines(text: string): number {
  let count = 0;
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) count++;
  return count;
}

/** Splits a file as kubectl does, holding one document in memory at a time. Throws InputProblem. */
export function* readSections(path: string, pieces: Iterable<string> = readText(path)): Generator<Section> {
  let firstLine = 1;
  let gathered = "";
  let unfinishedLine = "";
  for (const piece of pieces) {
    const lineEnd = piece.lastIndexOf("\n") + 1;
    const lines = lineEnd > 0 ? unfinishedLine + piece.slice(0, lineEnd) : "";
    unfinishedLine = lineEnd > 0 ? piece.slice(lineEnd) : unfinishedLine + piece;
    let start = 0;
    for (const separator of lines.matchAll(SEPARATOR)) {
      const text = gathered + lines.slice(start, separator.index - (separator[1]?.length ?? 0));
      // A directive belongs to the document after it, and changes nothing in how kubectl reads that.
      if (!/^(?:#.*\n|\s)*%YAML.*\n\s*$/.test(text.length < 4096 ? text : "")) yield { text, firstLine };
      firstLine += countLines(text) + 1;
      gathered = "";
      start = separator.index + separator[0].length;
    }
    gathered += lines.slice(start);
    if (gathered.length + unfinishedLine.length > MAX_DOCUMENT_LENGTH) {
      throw new InputProblem(
        displayName(path),
        firstLine,
        `the document is larger than ${MAX_DOCUMENT_LENGTH / 1024 / 1024} MiB`,
        "split it with ---",
      );
    }
  }
  yield { text: gathered + unfinishedLine, firstLine };
}
