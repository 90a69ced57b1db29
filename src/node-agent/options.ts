import { readFileSync } from "node:fs";
import { UsageError } from "../support/exit.ts";
import { messageOf } from "../values/errors.ts";
import { parseImageReference } from "../values/image-reference.ts";
import { isArray, type Json } from "../values/json.ts";
import { parseJson, stringifyJson } from "../values/json-text.ts";
import { checkExclusion, compileExclusions, type Exclusions, parseExclusionList } from "./exclusions.ts";
import type { LogLevel } from "./protocol.ts";

export interface NodeOptions {
  readonly criSocket: string;
  readonly sharedFolder: string;
  readonly terminationLog?: string;
  readonly enablePprof?: boolean;
  readonly pprofPort: number;
  readonly logLevel: LogLevel;
  /** In milliseconds. */
  readonly minimumAge?: number;
  readonly stateFolder?: string;
  readonly pullSecretsFolder?: string;
  readonly exclude?: readonly string[];
  readonly exclusionsFile?: readonly string[];
  readonly scanDisabled?: boolean;
  readonly scannerConfig?: string;
  readonly images?: readonly string[];
  readonly imagesFile?: string;
  readonly fromPipe?: boolean;
  readonly dryRun?: boolean;
}

function from<T>(source: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw new UsageError(`${source}: ${messageOf(error)}`);
  }
}

export function readInput<T>(path: string, parse: (text: string) => T): T {
  return from(path, () => parse(readFileSync(path, "utf8").replace(/^\uFEFF/, "")));
}

function splitLists(lists: readonly string[] = []): string[] {
  return lists.flatMap((list) => list.split(",")).map((item) => item.trim());
}

export function readExclusions({ exclude, exclusionsFile = [] }: NodeOptions): Exclusions {
  const given = from("--exclude", () => splitLists(exclude).map(checkExclusion));
  return compileExclusions([...given, ...exclusionsFile.flatMap((path) => readInput(path, parseExclusionList))]);
}

function checkName(name: Json): string {
  if (typeof name === "string" && (name === "*" || parseImageReference(name))) return name;
  throw new Error(`${stringifyJson(name)} is not an image name, digest or id, nor *`);
}

/** The images that `--images` and `--images-file` name. */
export function readWanted({ images, imagesFile }: NodeOptions): string[] {
  const parseList = (text: string): string[] => {
    const list = parseJson(text);
    if (!isArray(list)) throw new Error("expected a JSON list");
    return list.map(checkName);
  };
  return [
    ...from("--images", () => splitLists(images).map(checkName)),
    ...(imagesFile ? readInput(imagesFile, parseList) : []),
  ];
}
