import { parseImageReference } from "../values/image-reference.ts";
import { field, isArray, type Json } from "../values/json.ts";
import { parseJson, stringifyJson } from "../values/json-text.ts";
import { hasWildcard, matchesWildcard } from "../values/wildcard.ts";
import { aliasesOf, canonicalName, type Image } from "./image.ts";
import { assertUniqueKeys } from "./unique-keys.ts";

/** Says which entry protects an image, if one does. */
export type Exclusions = (image: Image) => string | undefined;

const DOCKER_HUB = ["", "docker.io/", "index.docker.io/", "registry-1.docker.io/"];
/** As the history and crictl print one. */
const SHORT_ID = /^(?:sha256:)?([a-f0-9]{12,63})$/;
/** No name has a scheme, nor a part that starts with a dot, as in a regular expression's `/.*`. */
const URL_OR_REGEX = /:\/\/|(?:^|[/:])\./;

/** Throws for an entry that could match no image, since its author meant it to protect one. */
export function checkExclusion(entry: Json): string {
  const isUsable =
    typeof entry === "string" &&
    (hasWildcard(entry)
      ? /^[\w./:@*?-]+$/.test(entry) && !URL_OR_REGEX.test(entry)
      : parseImageReference(entry) !== undefined);
  if (!isUsable) throw new Error(`${stringifyJson(entry)} is not an image name, digest or pattern`);
  return entry;
}

/** Reads `{"excluded": [...]}`. Throws for anything else: a list that cannot be read never means "exclude nothing". */
export function parseExclusionList(text: string): string[] {
  const entries = field(parseJson(text), "excluded");
  if (!isArray(entries)) throw new Error('expected {"excluded": [...]}');
  assertUniqueKeys(text);
  return entries.map(checkExclusion);
}

/** An image's names in full and as people write them: also with no tag or digest, and as the registry alone. */
function spellingsOf(image: Image): string[] {
  const full = aliasesOf(image).flatMap((name) =>
    name.includes("/") ? [name, name.replace(/(?:@.*|:[^:/]*)$/, ""), name.slice(0, name.indexOf("/"))] : [name],
  );
  return full.flatMap((name) => {
    const path = /^docker\.io\/(.*)/.exec(name)?.[1];
    if (!path) return [name];
    return DOCKER_HUB.flatMap((host) => [host + path, host + path.replace(/^library\//, "")]);
  });
}

/** The entry as written, and in full. */
function patternsOf(entry: string): string[] {
  const start = SHORT_ID.exec(entry)?.[1];
  return [entry, start ? `sha256:${start}*` : canonicalName(entry)];
}

/**
 * An entry protects an image that has it as any name. One with no tag protects every tag of its repository. Case is
 * ignored, as it is in a registry's name.
 */
export function compileExclusions(entries: readonly string[]): Exclusions {
  const compiled = entries.map((entry) => ({ entry, patterns: patternsOf(entry.toLowerCase()) }));
  return (image) => {
    const spellings = spellingsOf(image).map((name) => name.toLowerCase());
    const fits = (pattern: string): boolean => spellings.some((name) => matchesWildcard(pattern, name));
    return compiled.find(({ patterns }) => patterns.some(fits))?.entry;
  };
}
