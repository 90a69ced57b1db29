import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { load } from "js-yaml";
import { describe, expect, test } from "vitest";
import { corpusPath } from "../../test/support/corpus.ts";
import { customResourceDefinitions } from "./crds.ts";

const reference = corpusPath("crds");
const ours = new Map(customResourceDefinitions().map((crd) => [crd.metadata.name, crd]));

/** What a schema accepts, keeps and defaults, without prose or the order of sets. */
function meaning(node) {
  const { description: _, properties, items, additionalProperties, ...rest } = node;
  for (const set of ["enum", "required"]) if (rest[set]) rest[set] = [...rest[set]].sort();
  // Upstream's one CEL rule is checked by the engine instead.
  rest["x-kubernetes-validations"] = undefined;
  return {
    ...rest,
    properties:
      properties && Object.fromEntries(Object.entries(properties).map(([key, value]) => [key, meaning(value)])),
    items: items && meaning(items),
    additionalProperties: additionalProperties && meaning(additionalProperties),
  };
}

function comparable({ group, scope, names, versions }) {
  const entries = versions.map((version) => ({
    ...version,
    schema: meaning(version.schema.openAPIV3Schema),
    subresources: version.subresources?.status,
    deprecationWarning: undefined,
    additionalPrinterColumns: version.served
      ? version.additionalPrinterColumns?.map((column) => ({ ...column, description: undefined }))
      : undefined,
  }));
  return { group, scope, names, versions: Object.fromEntries(entries.map((entry) => [entry.name, entry])) };
}

test("every CRD stores exactly one version, and serves it", () => {
  for (const [name, { spec }] of ours) {
    expect(
      spec.versions.filter(({ storage }) => storage).map(({ served }) => served),
      name,
    ).toEqual([true]);
  }
});

test("every CRD fits the annotation that a client-side kubectl apply writes", () => {
  for (const [name, crd] of ours) expect(JSON.stringify(crd).length, name).toBeLessThan(256 * 1024);
});

describe.skipIf(!existsSync(reference))("against the upstream CRDs in the corpus", () => {
  const files = existsSync(reference)
    ? readdirSync(reference, { recursive: true }).filter((file) => file.endsWith(".yaml"))
    : [];
  test.each(files)("%s has the same fields, defaults, names and columns", (file) => {
    const upstream = load(readFileSync(join(reference, file), "utf8"));
    const spec = structuredClone(ours.get(upstream.metadata.name).spec);
    // Eraser's ImageJob has no columns, and Keelson adds some.
    if (spec.names.kind === "ImageJob") for (const version of spec.versions) delete version.additionalPrinterColumns;
    expect(comparable(spec)).toEqual(comparable(upstream.spec));
  });
});
