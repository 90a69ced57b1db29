import { parseDurationMs } from "../values/duration.ts";
import { isArray, isObject, type Json, type JsonObject, valueAt } from "../values/json.ts";
import { parseYamlDocuments } from "../values/yaml.ts";
import { assertUniqueKeys } from "./unique-keys.ts";

/** Reads typed settings by dotted path. An absent one has its fallback; one of the wrong type throws, naming it. */
export class Settings {
  constructor(
    private readonly root: Json,
    private readonly prefix = "",
  ) {
    if (root !== null && !isObject(root)) throw new Error(`${prefix.slice(0, -1) || "the document"}: expected a map`);
  }

  /** Throws where a part of the text would go unread. */
  static fromYaml(text: string): Settings {
    const [document = null, ...others] = parseYamlDocuments(text);
    if (others.length > 0) throw new Error(`expected one YAML document, found ${others.length + 1}`);
    assertUniqueKeys(text);
    return new Settings(document);
  }

  section(path: string): Settings {
    return new Settings(this.at(path) ?? null, `${this.prefix}${path}.`);
  }

  flag(path: string, fallback: boolean): boolean {
    return this.read(path, fallback, "true or false", (value) => (typeof value === "boolean" ? value : undefined));
  }

  text(path: string, fallback = ""): string {
    return this.read(path, fallback, "text", (value) =>
      typeof value === "string" || typeof value === "number" ? String(value) : undefined,
    );
  }

  choice<const T extends string>(path: string, choices: readonly [T, ...T[]]): T {
    return this.read(path, choices[0], `one of ${choices.join(", ")}`, (value) =>
      choices.find((choice) => choice === (value || choices[0])),
    );
  }

  number(path: string, fallback: number, least: number, most: number): number {
    return this.read(path, fallback, `a number from ${least} to ${most}`, (value) =>
      typeof value === "number" && value >= least && value <= most ? value : undefined,
    );
  }

  wholeNumber(path: string, fallback: number, most: number): number {
    return this.read(path, fallback, `a whole number from 0 to ${most}`, (value) =>
      typeof value === "number" && Number.isInteger(value) && value >= 0 && value <= most ? value : undefined,
    );
  }

  durationMs(path: string, fallbackMs: number, leastMs = 0): number {
    return this.read(
      path,
      fallbackMs,
      `a duration such as 24h${leastMs > 0 ? `, of at least ${leastMs / 1000}s` : ""}`,
      (value) => {
        const ms = parseDurationMs(String(value), true);
        return ms !== undefined && ms >= leastMs ? ms : undefined;
      },
    );
  }

  /** With `choices`, each item must be one of them. */
  texts(path: string, fallback: readonly string[] = [], choices?: readonly string[]): readonly string[] {
    const isAllowed = (item: Json): item is string => typeof item === "string" && (choices?.includes(item) ?? true);
    return this.read(path, fallback, choices ? `a list of ${choices.join(", ")}` : "a list of text", (value) =>
      isArray(value) && value.every(isAllowed) ? value : undefined,
    );
  }

  objects(path: string): readonly JsonObject[] {
    // Eraser's documentation writes an empty list as `{}`.
    return this.read(path, [], "a list of maps", (value) =>
      isArray(value) && value.every(isObject) ? value : JSON.stringify(value) === "{}" ? [] : undefined,
    );
  }

  textMap(path: string): JsonObject {
    return this.read(path, {}, "a map of text", (value) =>
      isObject(value) && Object.values(value).every((item) => typeof item === "string") ? value : undefined,
    );
  }

  /** Throws for a key that is none of these: a typo would leave its default in force. */
  only(names: string): this {
    const unknown = Object.keys(this.root ?? {}).find((key) => !names.split(" ").includes(key));
    return unknown === undefined ? this : this.refuse(unknown, "unknown field");
  }

  refuse(path: string, problem: string): never {
    throw new Error(`${this.prefix}${path}: ${problem}`);
  }

  at(path: string): Json | undefined {
    return valueAt(this.root, ...path.split(".")) ?? undefined;
  }

  private read<T>(path: string, fallback: T, expected: string, convert: (value: Json) => T | undefined): T {
    const value = this.at(path);
    return value === undefined
      ? fallback
      : (convert(value) ?? this.refuse(path, `expected ${expected}, found ${JSON.stringify(value)}`));
  }
}
