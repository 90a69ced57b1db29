import { gunzipSync, gzipSync } from "node:zlib";
import { isObject, type JsonObject } from "../values/json.ts";
import { parseJson } from "../values/json-text.ts";

/** JSON with a `version`, compressed, as base64: for a place that takes only a little text. */
export function pack(version: number, content: object): string {
  return gzipSync(JSON.stringify({ version, ...content })).toString("base64");
}

/** Nothing for text that is damaged, of another version, or larger than `maxBytes` once unpacked. */
export function unpack(version: number, text: string | undefined, maxBytes: number): JsonObject | undefined {
  try {
    const content = parseJson(gunzipSync(Buffer.from(text ?? "", "base64"), { maxOutputLength: maxBytes }).toString());
    return isObject(content) && content.version === version ? content : undefined;
  } catch {
    return undefined;
  }
}
