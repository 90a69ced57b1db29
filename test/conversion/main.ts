// Gives the conversion of each library policy that mutates or generates to the Kyverno CLI, with the resources of its
// suite, and compares the objects with those that Keelson makes of the original. Arguments narrow it by path.
import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { convert } from "../../src/authoring/convert/conversion.ts";
import { Declined } from "../../src/authoring/convert/declined.ts";
import { yamlOf } from "../../src/authoring/convert/output.ts";
import { Catalog } from "../../src/authoring/convert/types.ts";
import { loadDocuments, loadManifests } from "../../src/manifests/resources.ts";
import { OfflineEvaluator } from "../../src/offline/evaluator.ts";
import { loadPolicies } from "../../src/offline/policies.ts";
import { offlineSurroundings } from "../../src/offline/surroundings.ts";
import { NO_VALUES } from "../../src/offline/values.ts";
import { findKind } from "../../src/schemas/kinds.ts";
import { isObject, type JsonObject, objectAt, stringsAt } from "../../src/values/json.ts";
import { canonicalJson } from "../../src/values/json-text.ts";
import { nameOf, namespaceOf } from "../../src/values/objects.ts";
import { parseYaml } from "../../src/values/yaml.ts";
import { corpusPath } from "../support/corpus.ts";
import { program } from "../support/programs.ts";

const NEEDS_MORE =
  /"(?:apiCall|configMap|imageRegistry|globalReference|namespaceSelector|targets|clone|cloneList)":\{?[{["]|time_(?:now|since)|random\(/;

/** What the CLI 1.17.1 says where it lacks something of Kyverno 1.19. */
const LACKS: readonly (readonly [RegExp, string])[] = [
  [/undeclared reference to 'regex'/, "1.17.1 has no regex.replace"],
  [/no such attribute\(s\): request/, "1.17.1 hides request from a mutation's variables"],
];

/** Less the labels that tie a generated object to its policy, and the namespace that the CLI fills in. */
function shown(object: JsonObject): string {
  const { labels, namespace, ...metadata } = objectAt(object, "metadata") ?? {};
  const own = Object.entries(objectAt(labels) ?? {}).filter(
    ([key]) => !/^generate\.kyverno\.io\/|^app\.kubernetes\.io\/managed-by$/.test(key),
  );
  return canonicalJson({
    ...object,
    metadata: { ...metadata, labels: Object.fromEntries(own), namespace: namespace || "default" },
  });
}

function placeOf(object: JsonObject): string {
  return `${namespaceOf(object) || "default"}/${object.kind}/${nameOf(object)}`;
}

function askKyverno(policies: readonly JsonObject[], resources: readonly JsonObject[]): string {
  const folder = mkdtempSync(join(tmpdir(), "keelson-conversion-"));
  try {
    writeFileSync(join(folder, "policies.yaml"), yamlOf(policies));
    writeFileSync(join(folder, "resources.yaml"), yamlOf(resources));
    const args = ["apply", "policies.yaml", "-r", "resources.yaml", "--policy-report", "--output-format", "json"];
    const ran = spawnSync("unshare", ["--net", program("kyverno"), ...args], { cwd: folder, encoding: "utf8" });
    if (ran.error || ran.stderr.startsWith("unshare:")) throw ran.error ?? new Error(ran.stderr);
    return ran.stdout + ran.stderr;
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** The resource as the last policy left it, and then the generated objects. */
function objectsIn(printed: string, resource: JsonObject): string[] {
  const objects = [...printed.matchAll(/^policy \S+ applied to (\S+):\n([\s\S]*?)\n---/gm)]
    .filter(([, place]) => place === placeOf(resource))
    .map(([, , yaml = ""]) => parseYaml(yaml))
    .filter(isObject);
  const isItself = (object: JsonObject): boolean => placeOf(object) === placeOf(resource);
  const generated = objects.filter((each) => !isItself(each)).map(shown);
  return [shown(objects.findLast(isItself) ?? resource), ...new Set(generated.sort())];
}

/** Undefined for a folder without a legacy policy that mutates or generates. */
async function verdictOn(suite: string): Promise<string | undefined> {
  const folder = dirname(dirname(suite));
  const file = join(folder, `${basename(folder)}.yaml`);
  const manifests = existsSync(file) ? loadManifests([file]) : [];
  const text = JSON.stringify(manifests.map(({ value }) => value.spec ?? null));
  if (!/^(Cluster)?Policy$/.test(String(manifests[0]?.value.kind)) || !/"(mutate|generate)":\{/.test(text))
    return undefined;
  if (NEEDS_MORE.test(text)) return "not asked: it needs a cluster, a clock or chance";
  const loaded = loadPolicies([], manifests);
  const policies: JsonObject[] = [];
  try {
    for (const policy of loaded.policies)
      policies.push(...(await convert(policy, [], new Catalog())).rules.flatMap((rule) => rule.policies));
  } catch (error) {
    if (error instanceof Declined) return "not asked: declined";
    throw error;
  }
  const paths = stringsAt([...loadDocuments(suite)][0]?.value, "resources").map((path) => join(dirname(suite), path));
  const resources = [...new Map(loadManifests(paths).map(({ value }) => [placeOf(value), value])).values()];
  if (!resources.every(({ apiVersion, kind }) => findKind(String(apiVersion), String(kind))))
    return "not asked: 1.17.1 runs no CEL policy on a custom kind";

  const printed = askKyverno(policies, resources);
  const lack = LACKS.find(([pattern]) => pattern.test(printed));
  if (lack) return lack[1];
  const evaluator = new OfflineEvaluator(offlineSurroundings({ loaded, values: NO_VALUES, objects: [] }));
  for (const resource of resources) {
    const { mutated, results } = await evaluator.evaluate(resource);
    const generated = results.flatMap((result) => result.generated ?? []).map(({ object }) => shown(object));
    const [ours, theirs] = [[shown(mutated), ...new Set(generated.sort())], objectsIn(printed, resource)];
    if (ours.join() === theirs.join() && printed.includes('Report"')) continue;
    const errors = printed.match(/^Error: .*|ERROR: .*|resulted in error: [^"]*/gm) ?? [];
    console.log([`# ${placeOf(resource)}`, ...ours, "# by Kyverno", ...theirs, ...errors.slice(0, 3)].join("\n"));
    return "DIFFERENT";
  }
  return "same";
}

async function main(wanted: readonly string[]): Promise<number> {
  const library = corpusPath("library");
  const suites = readdirSync(library, { recursive: true, encoding: "utf8" })
    .filter((path) => path.endsWith(".kyverno-test/kyverno-test.yaml"))
    .filter((path) => wanted.length === 0 || wanted.some((part) => path.includes(part)));
  const counts = new Map<string, number>();
  for (const suite of suites.sort()) {
    const verdict = await verdictOn(join(library, suite));
    if (verdict && verdict !== "same") console.log(`${dirname(dirname(suite))}: ${verdict}`);
    if (verdict) counts.set(verdict, (counts.get(verdict) ?? 0) + 1);
  }
  console.log(["", ...[...counts].map(([verdict, count]) => `${count} ${verdict}`)].join("\n"));
  return counts.has("same") && !counts.has("DIFFERENT") ? 0 : 1;
}

void main(process.argv.slice(2)).then((code) => {
  process.exitCode = code;
});
