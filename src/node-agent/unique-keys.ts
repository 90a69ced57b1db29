import { FAILSAFE_SCHEMA, loadAll, YAMLException } from "js-yaml";

/** For YAML or JSON. Their readers keep the last of two equal keys, and what is lost may be all that spares an image. */
export function assertUniqueKeys(text: string): void {
  try {
    loadAll(text, null, { schema: FAILSAFE_SCHEMA });
  } catch (error) {
    // Any other fault is for the real reader to judge.
    if (!(error instanceof YAMLException) || error.reason !== "duplicated mapping key") return;
    const key = /[\w./-]+/.exec(text.slice(error.mark.position))?.[0] ?? "a key";
    throw new Error(`line ${error.mark.line + 1}: ${key} is written twice`);
  }
}
