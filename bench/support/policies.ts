// The policies of the admission benchmarks, besides Pod Security.
import { readFileSync } from "node:fs";
import { basename, dirname } from "node:path";
import { compilePolicy } from "../../src/engine/compile.ts";
import { filesAt } from "../../src/manifests/files.ts";
import { isObject, type JsonObject } from "../../src/values/json.ts";
import { nameOf } from "../../src/values/objects.ts";
import { parseYamlDocuments } from "../../src/values/yaml.ts";
import { legacyPolicy, requireLabel } from "../../test/support/admission.ts";
import { libraryFolder } from "./workload.ts";

const OTHER_KINDS = ["ConfigMap", "Secret", "Service", "Ingress", "NetworkPolicy", "Role", "Job", "ServiceAccount"];

/** Half on other kinds, and half on Pods in other namespaces. */
export function unrelatedPolicies(count: number): JsonObject[] {
  return Array.from({ length: count }, (_, i) => {
    const resources: JsonObject =
      i % 2
        ? { kinds: ["Pod"], namespaces: [`team-${i}`] }
        : { kinds: [OTHER_KINDS[(i / 2) % OTHER_KINDS.length] ?? ""] };
    const name = `unrelated-${i}`;
    const policy = legacyPolicy(name, "", { ...requireLabel(`label-${i}`), match: { any: [{ resources }] } });
    return { ...policy, metadata: { name, labels: { bench: "unrelated" } } };
  });
}

/** A label, a pull Secret, a pull policy for each container, a toleration, and a mirror for each image. */
export function everydayMutations(): JsonObject[] {
  const merge = (patchStrategicMerge: JsonObject): JsonObject => ({ patchStrategicMerge });
  const toleration = { key: "example.com/spot", operator: "Exists", effect: "NoSchedule" };
  const image = "{{ replace_all(element.image, 'registry.example.com/', 'mirror.example.com/') }}";
  const mirror = merge({ spec: { containers: [{ name: "{{ element.name }}", image }] } });
  return Object.entries<JsonObject>({
    label: merge({ metadata: { labels: { "+(team)": "{{ request.namespace }}" } } }),
    "pull-secret": merge({ spec: { imagePullSecrets: [{ name: "registry" }] } }),
    "pull-policy": merge({ spec: { containers: [{ "(name)": "*", imagePullPolicy: "Always" }] } }),
    toleration: { patchesJson6902: JSON.stringify([{ op: "add", path: "/spec/tolerations/-", value: toleration }]) },
    mirror: { foreach: [{ list: "request.object.spec.containers", ...mirror }] },
  }).map(([name, mutate]) => legacyPolicy(name, "Pod", { mutate }));
}

/** The library's ClusterPolicies that look nothing up, less those named. Each only audits, so that none hides another. */
export function libraryPolicies(taken: readonly JsonObject[]): JsonObject[] {
  const names = new Set(taken.map(nameOf));
  return filesAt(libraryFolder(), { accepts: (name) => name.endsWith(".yaml") })
    .filter(({ path }) => basename(path, ".yaml") === basename(dirname(path)))
    .flatMap(({ path }) => parseYamlDocuments(readFileSync(path, "utf8")).filter(isObject))
    .filter((policy) => policy.kind === "ClusterPolicy" && !names.has(nameOf(policy)) && names.add(nameOf(policy)))
    .filter((policy) => compilePolicy(policy).compiled?.facts.rules.every(({ lookups }) => lookups.length === 0))
    .map((policy) => JSON.parse(JSON.stringify(policy).replace(/"[Ee]nforce"/g, '"Audit"')));
}
