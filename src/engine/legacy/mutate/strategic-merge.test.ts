import fc from "fast-check";
import { expect, test } from "vitest";
import { evaluate, fromYaml, legacyPolicy, requestFor } from "../../../../test/support/engine.ts";
import { check, frozen } from "../../../../test/support/properties.ts";
import type { Json, JsonObject } from "../../../values/json.ts";
import { applyJsonPatch, diffJson } from "../../../values/json-patch.ts";
import { compileAnchors } from "./anchored.ts";
import { strategicMerge as mergeWithin } from "./strategic-merge.ts";

const strategicMerge = (resource: JsonObject, patch: Json): JsonObject =>
  mergeWithin(resource, compileAnchors(patch), { spend() {} });
const podWith = (spec, kind = "Pod") => ({ apiVersion: "v1", kind, metadata: { name: "p", namespace: "n" }, spec });
const two = "{containers: [{name: a, image: 'a:1'}, {name: b, image: 'b:latest'}]}";

test.each([
  [
    "merges a keyed list, named entries first",
    two,
    "{containers: [{name: b, tty: true}]}",
    "{containers: [{name: b, image: 'b:latest', tty: true}, {name: a, image: 'a:1'}]}",
  ],
  [
    "edits the first of two entries with one key, even to the value of the second",
    "{containers: [{name: a, env: [{name: A, value: x}, {name: A, value: z}]}]}",
    "{containers: [{name: a, env: [{name: A, value: z}]}]}",
    "{containers: [{name: a, env: [{name: A, value: z}, {name: A, value: z}]}]}",
  ],
  [
    "leaves a port with a protocol in its place, behind new ones",
    "{containers: [{name: a, ports: [{containerPort: 1, protocol: TCP}, {containerPort: 2, protocol: TCP}]}]}",
    "{containers: [{name: a, ports: [{containerPort: 2, protocol: TCP, name: x}, {containerPort: 3, protocol: TCP}]}]}",
    "{containers: [{name: a, ports: [{containerPort: 3, protocol: TCP}, {containerPort: 1, protocol: TCP}, {containerPort: 2, protocol: TCP, name: x}]}]}",
  ],
  [
    "moves a port to the front where none has a protocol",
    "{containers: [{name: a, ports: [{containerPort: 1}, {containerPort: 2}]}]}",
    "{containers: [{name: a, ports: [{containerPort: 2, name: x}]}]}",
    "{containers: [{name: a, ports: [{containerPort: 2, name: x}, {containerPort: 1}]}]}",
  ],
  [
    "leaves a spread constraint in its place",
    "{topologySpreadConstraints: [{topologyKey: a, whenUnsatisfiable: X}, {topologyKey: b, whenUnsatisfiable: X}]}",
    "{topologySpreadConstraints: [{topologyKey: b, whenUnsatisfiable: X, maxSkew: 2}]}",
    "{topologySpreadConstraints: [{topologyKey: a, whenUnsatisfiable: X}, {topologyKey: b, whenUnsatisfiable: X, maxSkew: 2}]}",
  ],
  [
    "takes a port without a protocol for TCP",
    "{containers: [{name: a, ports: [{containerPort: 53}]}]}",
    "{containers: [{name: a, ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53, protocol: TCP, name: t}]}]}",
    "{containers: [{name: a, ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53, protocol: TCP, name: t}]}]}",
  ],
  [
    "adds a UDP port beside one without a protocol",
    "{containers: [{name: a, ports: [{containerPort: 53}]}]}",
    "{containers: [{name: a, ports: [{containerPort: 53, protocol: UDP}]}]}",
    "{containers: [{name: a, ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53}]}]}",
  ],
  [
    "merges a list that is newer than Kyverno's schema",
    "{schedulingGates: [{name: a}]}",
    "{schedulingGates: [{name: b}]}",
    "{schedulingGates: [{name: b}, {name: a}]}",
  ],
  [
    "replaces a list without keys",
    "{tolerations: [{key: a}]}",
    "{tolerations: [{key: b}]}",
    "{tolerations: [{key: b}]}",
  ],
  [
    "G23: applies each anchored item to its own element",
    two,
    "{containers: [{(name): a, tty: true}, {(image): '*:latest', stdin: true}]}",
    "{containers: [{name: a, image: 'a:1', tty: true}, {name: b, image: 'b:latest', stdin: true}]}",
  ],
  [
    "adds only what is absent",
    "{dnsPolicy: None}",
    "{+(dnsPolicy): Default, +(hostname): h}",
    "{dnsPolicy: None, hostname: h}",
  ],
  [
    "applies when a global anchor holds",
    two,
    "{containers: [{<(image): '*:latest'}], hostname: h}",
    `${two.slice(0, -1)}, hostname: h}`,
  ],
  ["does nothing when a global anchor fails", two, "{containers: [{<(image): 'corp/*'}], hostname: h}", two],
  [
    "deletes by null and by directive",
    `${two.slice(0, -1)}, hostname: h}`,
    "{hostname: null, containers: [{name: a, $patch: delete}]}",
    "{containers: [{name: b, image: 'b:latest'}]}",
  ],
])("%s", (_name, before, patch, after) => {
  expect(strategicMerge(podWith(fromYaml(before)), { spec: fromYaml(patch) }).spec).toEqual(fromYaml(after));
});

test("G23: an anchored item loses no element of a list whose keys are unknown", () => {
  const patched = strategicMerge(
    podWith({ steps: [{ id: 1 }, { id: 2 }] }, "Widget"),
    fromYaml("spec: {steps: [{(id): 2, done: true}]}"),
  );
  expect(patched.spec).toEqual({ steps: [{ id: 1 }, { id: 2, done: true }] });
});

test("a loop keeps the list's order, and the next loop sees its changes", async () => {
  const policy = legacyPolicy(`mutate:
  foreach:
  - {list: request.object.spec.containers, patchStrategicMerge: {spec: {containers: [{name: "{{ element.name }}", image: "m/{{ element.image }}"}]}}}
  - list: request.object.spec.containers
    patchesJson6902: '[{op: add, path: "/spec/containers/{{ elementIndex }}/args/-", value: "{{ element.image }}"}]'`);
  const [{ patched }] = await evaluate(policy, requestFor(podWith(fromYaml(two))));
  expect(patched.spec).toEqual(
    fromYaml(
      "containers: [{name: a, image: 'm/a:1', args: ['m/a:1']}, {name: b, image: 'm/b:latest', args: ['m/b:latest']}]",
    ),
  );
});

const name = fc.constantFrom("a", "b", "c", "d");
const named = (fields) =>
  fc.uniqueArray(fc.record({ name, ...fields }, { requiredKeys: ["name"], noNullPrototype: true }), {
    selector: (item) => item.name,
    maxLength: 4,
  });
const env = named({ value: name });
const pods = fc
  .record(
    {
      containers: named({ image: name, tty: fc.boolean(), env, workingDir: name }),
      hostname: name,
      activeDeadlineSeconds: fc.constant(2n ** 60n + 1n),
    },
    { noNullPrototype: true },
  )
  .map((spec) => podWith(spec));
const anchored = fc.record(
  { "(name)": fc.constantFrom("*", "a", "b|c"), "+(tty)": fc.boolean(), image: name, env },
  { requiredKeys: ["(name)"] },
);
// Anchored items would also reach the containers that plain items add, on a second pass, so a patch has one sort.
const patches = fc
  .record(
    {
      containers: fc.oneof(named({ image: name, env }), fc.array(anchored, { maxLength: 2 })),
      "+(hostname)": name,
      dnsPolicy: name,
    },
    { requiredKeys: [] },
  )
  .map((spec) => ({ spec }));
const byName = (list) =>
  Object.fromEntries(list.map((item) => [item.name, item.env ? { ...item, env: byName(item.env) } : item]));

test("the JSON Patch turns the input into the mutated object, and the input is unaltered", () => {
  check(
    fc.property(pods, patches, (pod, patch) => {
      const copy = structuredClone(pod);
      const mutated = strategicMerge(frozen(pod), frozen(patch));
      expect(applyJsonPatch(copy, diffJson(pod, mutated))).toEqual(mutated);
      expect(pod).toEqual(copy);
    }),
  );
});

test("a merge applied twice equals once", () => {
  check(
    fc.property(pods, patches, (pod, patch) => {
      const once = strategicMerge(pod, patch);
      expect(strategicMerge(once, patch)).toEqual(once);
    }),
    1000,
  );
});

test("what a patch does not name survives, and no operation rewrites it", () => {
  check(
    fc.property(pods, patches, (pod, patch) => {
      const mutated = strategicMerge(pod, patch);
      const unnamed = pod.spec.containers.map(({ image: _image, env, ...rest }) => ({
        ...rest,
        ...(env && { env: env.map((item) => ({ name: item.name })) }),
      }));
      expect(byName(mutated.spec.containers)).toMatchObject(byName(unnamed));
      expect(mutated.spec).toMatchObject({ hostname: pod.spec.hostname, activeDeadlineSeconds: 2n ** 60n + 1n });
      expect(diffJson(pod, mutated).filter(({ path }) => !/^\/spec\/(?:containers|dnsPolicy)/.test(path))).toEqual([]);
    }),
  );
});
