/** Keeps a match linear. Only a pattern with a longer run between two stars, on a text that nearly repeats it, needs more. */
const RETRIES_PER_CHARACTER = 64;

export function hasWildcard(text: string): boolean {
  return text.includes("*") || text.includes("?");
}

/** `*` stands for any run of characters and `?` for one. There is no escape. */
export function matchesWildcard(pattern: string, text: string): boolean {
  if (pattern === text || pattern === "*") return true;
  if (!hasWildcard(pattern)) return false;
  if (isSimple(pattern)) return matchPieces(pattern.split("*"), text);
  const splitsPairs = pattern.includes("?") && /[\ud800-\udbff]/.test(text);
  return splitsPairs ? matchUnits([...pattern], [...text]) : matchUnits(pattern, text);
}

/** It has only stars, and is too short to be costly. */
function isSimple(pattern: string): boolean {
  return pattern.length <= RETRIES_PER_CHARACTER && !pattern.includes("?");
}

/** For the pieces between the stars of a simple pattern, which native searches find far faster. */
function matchPieces(pieces: readonly string[], text: string): boolean {
  const first = pieces[0] ?? "";
  const last = pieces[pieces.length - 1] ?? "";
  if (!text.startsWith(first) || !text.endsWith(last)) return false;
  let end = first.length;
  for (let at = 1; at < pieces.length - 1; at++) {
    const piece = pieces[at] ?? "";
    const start = text.indexOf(piece, end);
    if (start < 0) return false;
    end = start + piece.length;
  }
  return end <= text.length - last.length;
}

function matchUnits(pattern: ArrayLike<string>, text: ArrayLike<string>): boolean {
  let p = 0;
  let t = 0;
  let lastStar = -1;
  let resumeAt = 0;
  let retriesLeft = RETRIES_PER_CHARACTER * Math.max(text.length, 1024);
  while (t < text.length) {
    if (pattern[p] === "*") {
      lastStar = p++;
      resumeAt = t;
    } else if (pattern[p] === "?" || pattern[p] === text[t]) {
      p++;
      t++;
    } else if (lastStar < 0) {
      return false;
    } else {
      // Only the latest star ever needs to take more, so this cannot go exponential.
      retriesLeft -= t - resumeAt;
      if (retriesLeft < 0) throw new RangeError("a wildcard pattern is too costly to match against this text");
      p = lastStar + 1;
      t = ++resumeAt;
    }
  }
  while (pattern[p] === "*") p++;
  return p === pattern.length;
}

export function compileWildcard(pattern: string): (text: string) => boolean {
  if (pattern === "*") return () => true;
  if (pattern === "?*") return (text) => text !== "";
  if (!hasWildcard(pattern)) return (text) => text === pattern;
  const prefix = pattern.slice(0, -1);
  if (pattern.endsWith("*") && !hasWildcard(prefix)) return (text) => text.startsWith(prefix);
  const pieces = pattern.split("*");
  return isSimple(pattern) ? (text) => matchPieces(pieces, text) : (text) => matchesWildcard(pattern, text);
}

export function matchesAnyWildcard(patterns: readonly string[], text: string): boolean {
  return patterns.some((pattern) => matchesWildcard(pattern, text));
}
