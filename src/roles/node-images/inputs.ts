import { ERASER } from "../../names.ts";
import { parseExclusionList } from "../../node-agent/exclusions.ts";
import type { Logger } from "../../support/logger.ts";
import { messageOf } from "../../values/errors.ts";
import { parseImageReference } from "../../values/image-reference.ts";
import { type JsonObject, objectAt, stringAt, stringsAt } from "../../values/json.ts";
import { keyOf, labelOf, nameOf } from "../../values/objects.ts";
import { parseYaml } from "../../values/yaml.ts";
import { type ImagesConfig, parseImagesConfig } from "./config.ts";

/** Something that a user wrote and Keelson cannot use. */
export class InputError extends Error {
  constructor(
    readonly object: JsonObject,
    problem: string,
  ) {
    super(`${object.kind} ${keyOf(object)}: ${problem}`);
  }
}

/** The entries of every exclusion list among a namespace's ConfigMaps. Throws InputError. */
export function exclusionsIn(configMaps: readonly JsonObject[]): string[] {
  const lists = configMaps.filter((configMap) => labelOf(configMap, ERASER.exclusionLabel) === "true");
  return lists.flatMap((configMap) => {
    const binary = Object.entries(objectAt(configMap, "binaryData") ?? {}).map(([key, value]) => [
      key,
      Buffer.from(String(value), "base64").toString(),
    ]);
    const files = [...Object.entries(objectAt(configMap, "data") ?? {}), ...binary];
    if (files.length === 0) throw new InputError(configMap, "the exclusion list holds no file");
    return files.flatMap(([key, text]) => {
      try {
        return parseExclusionList(String(text).replace(/^\uFEFF/, ""));
      } catch (error) {
        throw new InputError(configMap, `the exclusion list ${key} is malformed: ${messageOf(error)}`);
      }
    });
  });
}

/** Throws InputError if one of Eraser's own lists has an entry that is not among `ours`. */
export function assertCarriedOver(erasers: readonly JsonObject[], ours: readonly string[], namespace: string): void {
  for (const list of erasers) {
    const forgotten = exclusionsIn([list]).find((entry) => !ours.includes(entry));
    if (forgotten !== undefined)
      throw new InputError(
        list,
        `no run starts, since no exclusion list in ${namespace} has its entry "${forgotten}". Copy the list with keelson migrate --carry-over, or delete it`,
      );
  }
}

/** Throws InputError. */
export function imagesIn(imageList: JsonObject): string[] {
  const images = stringsAt(imageList, "spec", "images");
  const bad = images.find((name) => name !== "*" && !parseImageReference(name));
  if (bad !== undefined) throw new InputError(imageList, `"${bad}" is not an image name, digest or id, nor *`);
  return images;
}

/** With no ConfigMap, nobody has asked for scheduled removal. */
const WITHOUT_CONFIG = "components: {collector: {enabled: false}}";

/** Follows the configuration. A bad one is reported, and the last good one stays. */
export class ConfigSource {
  private text?: string;
  private good?: ImagesConfig;

  constructor(
    private readonly log: Logger,
    private readonly report: (error: InputError) => void,
  ) {}

  /** Nothing if there has never been a good one. */
  read(configMaps: readonly JsonObject[]): ImagesConfig | undefined {
    const configMap = configMaps.find((each) => nameOf(each) === ERASER.configMap);
    const text = configMap ? (stringAt(configMap, "data", ERASER.configKey) ?? "") : WITHOUT_CONFIG;
    if (text === this.text) return this.good;
    this.text = text;
    try {
      if (parseYaml(text) === null) throw new Error(`it has no settings in ${ERASER.configKey}`);
      this.good = parseImagesConfig(text);
      for (const warning of this.good.warnings) this.log.warn(warning);
      this.log.info(
        configMap
          ? "loaded the image configuration"
          : `no ConfigMap ${ERASER.configMap}, so only ImageLists start runs`,
      );
    } catch (error) {
      const consequence = this.good ? "the last good configuration stays" : "nothing runs until it is repaired";
      this.report(new InputError(configMap ?? {}, `${messageOf(error)}; ${consequence}`));
    }
    return this.good;
  }
}
