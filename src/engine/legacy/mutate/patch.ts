import { TemplateError } from "../../../lang/template/text.ts";
import {
  arrayAt,
  isArray,
  isObject,
  type Json,
  type JsonArray,
  type JsonObject,
  stringAt,
} from "../../../values/json.ts";
import { parseYaml, YamlError } from "../../../values/yaml.ts";
import { applyCountedPatch } from "../../counted-patch.ts";
import type { Scope } from "../context/scope.ts";
import { withActivity } from "../errors.ts";
import { checkFields, presentFields } from "../fields.ts";
import { compileLoop, LOOP_FIELDS } from "../loop.ts";
import type { Place } from "../place.ts";
import { compileAnchors } from "./anchored.ts";
import { inOriginalOrder, strategicMerge } from "./strategic-merge.ts";

/** Gives the patched object, which may equal the one given. */
export type Patch = (object: JsonObject, scope: Scope) => JsonObject;

const PATCH_FIELDS = ["foreach", "patchStrategicMerge", "patchesJson6902"];

/** The patch that `spec` holds: a `mutate` block, or one of its loops. */
export function compilePatch(spec: JsonObject, place: Place, depth = 0): Patch {
  const present = presentFields(spec, PATCH_FIELDS);
  if (present.length !== 1) place.site.error("invalid", `exactly one of ${PATCH_FIELDS.join(", ")} must be specified`);
  if (present[0] === "patchesJson6902")
    return compileJsonPatch(stringAt(spec, "patchesJson6902") ?? "", place.at("patchesJson6902"));
  if (present[0] === "patchStrategicMerge") {
    const { constant, fill } = place.at("patchStrategicMerge").template(spec.patchStrategicMerge ?? null);
    const fixed = constant === undefined ? undefined : compileAnchors(constant);
    const filled = withActivity("variable substitution failed", fill);
    return (object, scope) => strategicMerge(object, fixed ?? compileAnchors(filled(scope)), scope.host, depth > 0);
  }
  const loops = arrayAt(spec, "foreach").map((each, index) => {
    const here = place.at("foreach", index);
    return compilePatchLoop(checkFields(each, [...LOOP_FIELDS, ...PATCH_FIELDS, "order"], here.site), here, depth);
  });
  // Each loop sees the object as the one before left it.
  return (object, scope) =>
    loops.reduce((current, loop) => loop(current, current === object ? scope : following(scope, current)), object);
}

function following(scope: Scope, object: JsonObject): Scope {
  return scope.variable("target") === undefined
    ? scope.over({ ...scope.request, object })
    : scope.withEntry("target", () => object);
}

function compilePatchLoop(spec: JsonObject, place: Place, depth: number): Patch {
  const loop = compileLoop(spec, place, depth);
  const patch = compilePatch(spec, loop.place, depth + 1);
  // A merge moves each entry that it names to the front, so going backwards keeps the list's order.
  const descends = spec.order ? spec.order === "Descending" : Boolean(spec.patchStrategicMerge);
  const elements = withActivity(`failed to evaluate list ${spec.list}`, (scope: Scope) => loop.elements(scope));
  return (object, scope) => {
    const entries = [...elements(scope).entries()];
    let current = object;
    for (const [index, element] of descends ? entries.reverse() : entries) {
      if (element === null) continue;
      const [inner, before] = [loop.enter(scope, element, index), current];
      current = loop.once(inner, () => (loop.skips(inner) ? before : patch(before, inner)));
    }
    return spec.patchStrategicMerge && descends ? inOriginalOrder(current, object, scope.host) : current;
  };
}

function readOperations(text: Json): JsonArray {
  try {
    const operations = typeof text === "string" ? (parseYaml(text) ?? []) : text;
    if (isArray(operations)) return operations;
  } catch (error) {
    if (!(error instanceof YamlError)) throw error;
    throw new TemplateError(`failed to decode patches: ${error.message}`);
  }
  throw new TemplateError("failed to decode patches: expected a list of operations");
}

function compileJsonPatch(text: string, place: Place): Patch {
  const { constant, fill } = place.template(text);
  let fixed: JsonArray | undefined;
  try {
    if (constant !== undefined) fixed = readOperations(constant);
  } catch (error) {
    if (!(error instanceof TemplateError)) throw error;
    place.site.error("invalid", error.message);
  }
  for (const operation of fixed ?? []) {
    if (!stringAt(operation, "path")?.startsWith("/"))
      place.site.error("invalid", "the path of each operation must begin with a forward slash");
  }
  const substitute = withActivity("variable substitution failed", fill);
  return (object, scope) => {
    const filled = fixed ?? substitute(scope);
    if (typeof filled === "string") scope.host.spend(filled.length >> 1);
    const patched = applyCountedPatch(object, readOperations(filled), scope.host, true);
    if (!isObject(patched)) throw new TypeError("the patched resource is not an object");
    return patched;
  };
}
