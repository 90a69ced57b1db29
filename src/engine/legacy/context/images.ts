import type { Budget } from "../../../lang/host.ts";
import { JmespathError } from "../../../lang/jmespath/errors.ts";
import type { Environment } from "../../../lang/jmespath/function.ts";
import { type ImageInfo, imageInfo } from "../../../values/image-info.ts";
import {
  field,
  isArray,
  isObject,
  type Json,
  type JsonObject,
  type MutableJsonObject,
  objectsAt,
  stringAt,
} from "../../../values/json.ts";
import { escapePointerStep } from "../../../values/json-patch.ts";
import { append } from "../../../values/multimap.ts";
import { type Request, subjectOf } from "../../request.ts";
import { podTemplatePath } from "../pod-controllers.ts";
import { compileOverInput } from "./over-input.ts";

export interface FoundImage extends ImageInfo {
  /** `containers`, `initContainers`, `ephemeralContainers`, or an extractor's name. */
  readonly group: string;
  readonly key: string;
  /** Where the resource names it. */
  readonly jsonPointer: string;
}

interface Extractor {
  readonly group: string;
  /** To the objects that hold an image. `*` stands for every item. */
  readonly steps: readonly string[];
  readonly valueField: string;
  readonly keyField?: string;
  readonly jmesPath?: string;
}

const STEPS_PER_IMAGE = 64;
const IMAGE_PARTS = [
  "registry",
  "name",
  "path",
  "tag",
  "digest",
  "reference",
  "referenceWithTag",
  "jsonPointer",
] as const;

function extractorsFor(kind: string, custom: JsonObject | undefined): Extractor[] {
  if (field(custom, kind) === undefined) {
    const template = kind === "Pod" ? [] : podTemplatePath(kind);
    if (!template) return [];
    return ["initContainers", "containers", "ephemeralContainers"].map((group) => ({
      group,
      steps: [...template, "spec", group, "*"],
      valueField: "image",
      keyField: "name",
    }));
  }
  return objectsAt(custom, kind).map((extractor) => {
    const steps = (stringAt(extractor, "path") ?? "")
      .split("/")
      .map((step) => step.trim())
      .filter(Boolean);
    const valueField = stringAt(extractor, "value") || (steps.pop() ?? "");
    return {
      group: stringAt(extractor, "name") || "custom",
      steps,
      valueField,
      keyField: stringAt(extractor, "key"),
      jmesPath: stringAt(extractor, "jmesPath"),
    };
  });
}

function holders(
  node: Json | undefined,
  [step, ...rest]: readonly string[],
  pointer: string,
): (readonly [string, JsonObject])[] {
  if (step === undefined) return isObject(node) ? [[pointer, node]] : [];
  const children =
    step !== "*" ? [[step, field(node, step)] as const] : isObject(node) || isArray(node) ? Object.entries(node) : [];
  return children.flatMap(([key, child]) => holders(child, rest, `${pointer}/${escapePointerStep(key)}`));
}

/** Every image that a resource names. `custom` is a rule's `imageExtractors`. Throws JmespathError for a bad reference. */
export function findImages(
  resource: JsonObject,
  custom: JsonObject | undefined,
  environment: Environment,
  budget: Budget = environment.host,
): FoundImage[] {
  return extractorsFor(stringAt(resource, "kind") ?? "", custom).flatMap(
    ({ group, steps, valueField, keyField, jmesPath }) =>
      holders(resource, steps, "").flatMap(([pointer, holder]) => {
        budget.spend(STEPS_PER_IMAGE);
        const written = stringAt(holder, valueField);
        if (!written?.trim()) return [];
        const text = jmesPath ? compileOverInput(jmesPath).evaluate(written, environment) : written;
        const info = typeof text === "string" ? imageInfo(text, environment.settings) : undefined;
        if (!info) throw new JmespathError(`invalid image '${written}'`);
        const jsonPointer = `${pointer}/${escapePointerStep(valueField)}`;
        return [{ group, key: (keyField && stringAt(holder, keyField)) || jsonPointer, jsonPointer, ...info }];
      }),
  );
}

/** Every rule that judges a request reads the same images, and they run one after another. */
let latest:
  | { readonly request: Request; readonly settings: object; readonly value?: Json; readonly steps: number }
  | undefined;

/** The `images` variable, which a resource without images lacks. Each rule pays for it in full. */
export function imagesVariable(
  request: Request,
  custom: JsonObject | undefined,
  environment: Environment,
): Json | undefined {
  const resource = subjectOf(request);
  if (custom) return describeImages(resource, custom, environment);
  const { host, settings } = environment;
  if (latest?.request === request && latest.settings === settings) host.spend(latest.steps);
  else {
    let steps = 0;
    const spend = (more: number): void => {
      steps += more;
      host.spend(more);
    };
    const value = describeImages(resource, undefined, environment, { spend });
    latest = { request, settings, value, steps };
  }
  return latest.value;
}

/** As in Kyverno, an empty part is left out. */
function describeImages(
  resource: JsonObject,
  custom: JsonObject | undefined,
  environment: Environment,
  budget?: Budget,
): Json | undefined {
  const groups = new Map<string, [string, Json][]>();
  for (const found of findImages(resource, custom, environment, budget)) {
    const image: MutableJsonObject = {};
    for (const part of IMAGE_PARTS) if (found[part]) image[part] = found[part];
    append(groups, found.group, [found.key, image]);
  }
  return groups.size === 0
    ? undefined
    : Object.fromEntries([...groups].map(([group, images]) => [group, Object.fromEntries(images)]));
}
