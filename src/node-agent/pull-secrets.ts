import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type JsonObject, objectAt } from "../values/json.ts";
import { parseJson } from "../values/json-text.ts";

/**
 * The logins of the Pod's pull Secrets, by registry. The folder has a Docker configuration for each Secret, or a
 * `.dockercfg`. The first by name wins.
 */
export function loginsIn(folder: string, warn: (line: string) => void): JsonObject {
  const files = existsSync(folder) ? readdirSync(folder).filter((name) => !name.startsWith("..")) : [];
  const logins = files.sort().map((name) => {
    try {
      const content = parseJson(readFileSync(join(folder, name), "utf8").trim());
      return name.endsWith(".dockercfg") ? objectAt(content) : objectAt(content, "auths");
    } catch {
      // The parser's own message would quote the credentials.
      warn(`the pull Secret in ${name} cannot be read as JSON, and is left out`);
      return undefined;
    }
  });
  return Object.assign({}, ...logins.reverse());
}
