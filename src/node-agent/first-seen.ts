import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { errorCode, messageOf } from "../values/errors.ts";
import { type JsonObject, numberAt, objectAt } from "../values/json.ts";
import { parseJson } from "../values/json-text.ts";
import type { Image } from "./image.ts";

const VERSION = 1;

/** When Keelson first saw each image on this node, since the runtime tells no pull time. */
export class FirstSeen {
  private readonly file: string;
  private readonly times = new Map<string, number>();

  /** Notes the images that are new, and forgets those that are gone. Throws if the folder cannot be used. */
  constructor(folder: string, images: readonly Image[], nowMs: number) {
    this.file = join(folder, "first-seen.json");
    const stored = this.read();
    for (const { id } of images) this.times.set(id, Math.min(numberAt(stored, id) ?? nowMs, nowMs));
    this.write();
  }

  /** An image that came since is as new as can be. */
  ageMs({ id }: Image, nowMs: number): number {
    return nowMs - (this.times.get(id) ?? nowMs);
  }

  /** So that it is new if it is pulled again. */
  forget({ id }: Image): void {
    this.times.delete(id);
    this.write();
  }

  /** A damaged file makes every image new, which removes nothing. */
  private read(): JsonObject | undefined {
    try {
      const stored = parseJson(readFileSync(this.file, "utf8"));
      return numberAt(stored, "version") === VERSION ? objectAt(stored, "images") : undefined;
    } catch {
      return undefined;
    }
  }

  private write(): void {
    try {
      mkdirSync(dirname(this.file), { recursive: true });
      writeFileSync(`${this.file}.new`, JSON.stringify({ version: VERSION, images: Object.fromEntries(this.times) }));
      renameSync(`${this.file}.new`, this.file);
    } catch (error) {
      throw new Error(`cannot keep the images' ages in ${this.file}: ${errorCode(error) ?? messageOf(error)}`);
    }
  }
}
