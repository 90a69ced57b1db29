import { cpSync, existsSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { dirname, isAbsolute, join, relative, resolve } from "node:path";
import { STDIN } from "../../manifests/files.ts";
import { displayName } from "../../manifests/text.ts";
import { UsageError } from "../../support/exit.ts";
import { messageOf } from "../../values/errors.ts";
import type { JsonObject } from "../../values/json.ts";
import { stringifyJson } from "../../values/json-text.ts";
import { stringifyYaml } from "../../values/yaml.ts";

export function yamlOf(documents: readonly JsonObject[]): string {
  return documents.map((each) => stringifyYaml(each, { sortKeys: false, byHand: true })).join("---\n");
}

function jsonOf(items: readonly JsonObject[]): string {
  const [only, ...more] = items;
  return `${stringifyJson(more.length === 0 ? only : { apiVersion: "v1", kind: "List", items }, 2)}\n`;
}

export function isWithin(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return !isAbsolute(way) && way.split(/[\\/]/)[0] !== "..";
}

/** A folder that mirrors the inputs. It never replaces a file. */
export class OutputFolder {
  private readonly files = new Map<string, string>();
  private readonly copies = new Map<string, string>();
  private readonly root: string;

  constructor(
    private readonly folder: string,
    inputs: readonly string[],
  ) {
    const folders = inputs.map((path) =>
      statSync(path, { throwIfNoEntry: false })?.isDirectory() ? resolve(path) : dirname(resolve(path)),
    );
    let [root = resolve(".")] = folders;
    while (dirname(root) !== root && !folders.every((each) => isWithin(root, each))) root = dirname(root);
    this.root = root;
  }

  holds(path: string): boolean {
    return isWithin(this.root, resolve(path));
  }

  private placeOf(path: string): string {
    return join(this.folder, path === displayName(STDIN) ? "policies.yaml" : relative(this.root, resolve(path)));
  }

  add(source: string, documents: readonly JsonObject[]): void {
    if (documents.length > 0)
      this.files.set(this.placeOf(source), /\.json$/i.test(source) ? jsonOf(documents) : yamlOf(documents));
  }

  copy(source: string): void {
    this.copies.set(this.placeOf(source), source);
  }

  /** Writes nothing if any of the files exists. */
  write(): void {
    const copies = [...this.copies].filter(([place]) => !this.files.has(place));
    const taken = [...this.files.keys(), ...copies.map(([place]) => place)].find((place) => existsSync(place));
    if (taken) throw new UsageError(`${taken} exists already, so nothing was written: name a new folder with -o`);
    try {
      for (const [place, text] of this.files) {
        mkdirSync(dirname(place), { recursive: true });
        writeFileSync(place, text, { flag: "wx" });
      }
      for (const [place, source] of copies) cpSync(source, place, { recursive: true, force: false, dereference: true });
    } catch (error) {
      throw new UsageError(`cannot write to ${this.folder}: ${messageOf(error)}`);
    }
  }
}
