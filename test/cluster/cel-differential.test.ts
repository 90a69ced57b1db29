import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parseYaml } from "../../src/values/yaml.ts";
import { type ControlPlane, startControlPlane } from "../support/control-plane.ts";
import { corpusPath } from "../support/corpus.ts";
import { evaluate, requestFor } from "../support/engine.ts";
import { KUBERNETES_MINOR } from "../support/programs.ts";
import { waitUntil } from "../support/wait.ts";

const LIBRARY = corpusPath("library/pod-security-vpol");
const API_VERSION = "admissionregistration.k8s.io/v1";
const SEED = Number(process.env.SEED ?? 1);

let plane: ControlPlane;
beforeAll(async () => {
  plane = await startControlPlane({ apiServerFlags: ["--allow-privileged=true"] });
});
afterAll(() => plane?.stop());

/** The server judges a dry-run create, and each policy that objects says so in a warning. */
async function submit(object) {
  const reply = await plane.api.send("POST", `${await plane.api.pathOf(object, "collection")}?dryRun=All`, object);
  const warnings = reply.warnings.flatMap((warning) => {
    const [, name, message] = /ValidatingAdmissionPolicy '(.+?)' with binding '.+?': (.*)/s.exec(warning) ?? [];
    return name ? [[name, message]] : [];
  });
  return { code: reply.code, stored: reply.body, objections: new Map(warnings) };
}

/** The last policy objects to everything. Once the server runs it, it has loaded those before it. */
async function install(policies, resource, probe) {
  const resourceRules = [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: [resource] }];
  const last = { name: `loaded-${resource}`, spec: { validations: [{ expression: "false" }] } };
  for (const { name, spec } of [...policies, last]) {
    const { variables, validations, matchConditions } = spec;
    const own = { matchConstraints: { resourceRules }, variables, validations, matchConditions };
    await plane.api.create({
      apiVersion: API_VERSION,
      kind: "ValidatingAdmissionPolicy",
      metadata: { name },
      spec: own,
    });
    await plane.api.create({
      apiVersion: API_VERSION,
      kind: "ValidatingAdmissionPolicyBinding",
      metadata: { name },
      spec: { policyName: name, validationActions: ["Warn"] },
    });
  }
  await waitUntil("the policies to be loaded", async () => (await submit(probe)).objections.has(last.name));
}

const some = (fields) => fc.record(fields, { requiredKeys: [] });
const either = (...values) => fc.constantFrom(...values);
const shared = {
  runAsNonRoot: fc.boolean(),
  runAsUser: either(0, 1000),
  seccompProfile: either(
    { type: "RuntimeDefault" },
    { type: "Unconfined" },
    { type: "Localhost", localhostProfile: "p" },
  ),
  seLinuxOptions: some({ type: either("container_t", "spc_t"), user: either("", "root"), role: either("", "r") }),
};
const container = some({
  ports: fc.array(
    either({ containerPort: 80 }, { containerPort: 81, hostPort: 0 }, { containerPort: 82, hostPort: 82 }),
    { maxLength: 1 },
  ),
  securityContext: some({
    ...shared,
    privileged: either(false, false, true),
    allowPrivilegeEscalation: fc.boolean(),
    procMount: either("Default", "Unmasked"),
    windowsOptions: either({ hostProcess: false }, {}),
    capabilities: some({
      add: fc.subarray(["CHOWN", "NET_BIND_SERVICE", "NET_RAW"]),
      drop: fc.subarray(["ALL", "KILL"]),
    }),
  }),
});
const containers = (prefix, minLength) =>
  fc
    .array(container, { minLength, maxLength: 2 })
    .map((items) => items.map((item, i) => ({ name: prefix + i, image: "app:1", ...item })));
const pods = fc
  .tuple(
    containers("c", 1),
    some({
      initContainers: containers("i", 0),
      hostPID: either(false, false, true),
      hostIPC: either(false, false, true),
      hostUsers: either(false),
      securityContext: some({
        ...shared,
        sysctls: fc.subarray(["kernel.shm_rmid_forced", "kernel.msgmax"].map((name) => ({ name, value: "1" }))),
      }),
      volumes: fc.subarray([
        { name: "a", emptyDir: {} },
        { name: "b", hostPath: { path: "/" } },
        { name: "c", nfs: { server: "s", path: "/" } },
      ]),
    }),
  )
  .map(([own, spec]) => ({
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: "p", namespace: "default" },
    spec: { containers: own, ...spec },
  }));

test.skipIf(!existsSync(LIBRARY))(
  "the library's Pod Security policies give the API server's verdicts on generated Pods",
  async () => {
    const policies = ["baseline", "restricted"].flatMap((level) =>
      readdirSync(join(LIBRARY, level), { withFileTypes: true })
        .filter((entry) => entry.isDirectory())
        .map(({ name }) => parseYaml(readFileSync(join(LIBRARY, level, name, `${name}.yaml`), "utf8"))),
    );
    const plain = {
      apiVersion: "v1",
      kind: "Pod",
      metadata: { name: "p" },
      spec: { containers: [{ name: "c", image: "app:1" }] },
    };
    await install(
      policies.map(({ metadata, spec }) => ({ name: metadata.name, spec })),
      "pods",
      plain,
    );
    const seen = new Set();
    let judged = 0;
    for (const pod of fc.sample(pods, { seed: SEED, numRuns: 700 })) {
      const { code, stored, objections } = await submit(pod);
      // Some combinations are no valid Pod.
      if (code === 422) continue;
      expect(code).toBe(201);
      judged++;
      for (const policy of policies) {
        const [{ status }] = await evaluate(policy, requestFor(stored));
        const objection = objections.get(policy.metadata.name);
        const wanted = objection === undefined ? "pass" : objection.includes("resulted in error") ? "error" : "fail";
        expect(status, `${policy.metadata.name} on ${JSON.stringify(pod.spec)}`).toBe(wanted);
        seen.add(`${policy.metadata.name} ${status}`);
      }
    }
    console.log(`${judged} Pods x ${policies.length} policies agree; ${seen.size} distinct verdicts`);
    expect(judged).toBeGreaterThan(200);
    // A Linux Pod cannot break the policy on Windows host processes. Every other must both pass and fail.
    // An older server drops `procMount`, so that policy cannot fail either.
    expect(seen.size).toBeGreaterThanOrEqual(2 * policies.length - (KUBERNETES_MINOR < 33 ? 2 : 1));
  },
);

const EXPRESSIONS = [
  "[object.?data.?absent.x.hasValue(), has(object.data.n.x), object.?nothing.orValue(dyn(1)) == 1]",
  "object.data.absent",
  "object.data.absent == 'a' || true",
  "[0, 1].exists(n, 1 / n == 1)",
  "9223372036854775807 + int(object.data.n)",
  "[string(1000000.0), string(0.00001), string(1.5), string(double(object.data.n) / 3.0)]",
  "[dyn(['a']), dyn({'k': 1.5}), dyn(b'x'), dyn(duration('90s')), dyn('%f %d %x'.format([1234.5, 12345, 255]))]",
  "['abc'.indexOf('a', 30), 'abc'.lastIndexOf('a', 30), 'abc'.indexOf('', 2), size('🐱x'), '🐱x'.indexOf('x')]",
  "['a,b,c'.split(',', 2), ''.split(','), 'ab'.split('')]",
  "['aaa'.replace('a', 'b', 2), 'ab'.replace('', '-'), ' x '.trim(), 'éA'.lowerAscii()]",
  "[duration('1.5s').getMilliseconds(), timestamp('2020-03-08T10:30:00Z').getHours('America/Los_Angeles')]",
  "string(timestamp('2020-01-01T00:00:00.5+02:00') + duration('1h'))",
  "[[3, 1, 2].min(), [3, 1, 2].sum(), [1, 2, 1].lastIndexOf(1), [1, 2].isSorted() ? 1 : 0]",
  "[sets.contains([1, 2], [2]), sets.equivalent([1, 1], [1]), sets.intersects([1], [2])]",
  "{'a': 1, 'b': 2}.transformMap(k, v, v > 1, v * 2)",
  "['a1b22'.findAll('[0-9]+'), ['a1'.find('(?i)[[:alpha:]]')]]",
  "[url('https://u@[::1]:80/a b?x=1').getHost(), url('https://[::1]:80/').getHostname(), url('https://a/b c').getEscapedPath()]",
  "url('https://a/?x=1&x=2+3&y').getQuery()",
  "[isURL('/p'), isURL('a/b'), isURL('https://a:b:c/'), isURL('mailto:a@b'), isURL('https://a b/')]",
  "[isIP('1.2.3.04'), isIP('::ffff:1.2.3.4'), isIP('fe80::1%eth0'), ip.isCanonical('2001:db8:0:0:1::1'), ip('fe80::1').isLinkLocalUnicast()]",
  "[string(ip('2001:DB8:0:0:1:0:0:1')), string(cidr('10.1.2.3/8').masked()), string(ip('::'))]",
  "[cidr('10.0.0.0/8').containsIP('10.1.1.1'), cidr('10.0.0.0/16').containsCIDR('10.0.0.0/8'), isCIDR('10.0.0.0/33')]",
  "[quantity('1Gi').asInteger(), quantity('1k').add(5).sub(quantity('2')).asInteger(), quantity('100m').compareTo(quantity('0.1'))]",
  "[quantity('1500m').isInteger(), isQuantity('1K'), quantity('1e3') == quantity('1k')]",
  "[isSemver('v1.2'), isSemver('v1.2', true), semver('1.0.0-rc.1').isLessThan(semver('1.0.0'))]",
  "['a-', 'A', 'a.b', ''].map(s, [format.dns1123Label(), format.dns1123LabelPrefix(), format.qualifiedName(), format.labelValue()].map(f, f.validate(s).hasValue()))",
];

// An older server lacks some of these libraries.
test.skipIf(KUBERNETES_MINOR < 34)("the language and Kubernetes' libraries give the API server's values", async () => {
  const policies = EXPRESSIONS.map((source, index) => ({
    name: `expression-${index}`,
    spec: {
      validations: [{ expression: "false", message: "an error", messageExpression: `'%s'.format([dyn(${source})])` }],
    },
  }));
  const object = {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name: "c", namespace: "default" },
    data: { n: "1" },
  };
  await install(policies, "configmaps", object);
  const { stored, objections } = await submit(object);
  const [ours, theirs] = [{}, {}];
  for (const [index, { name }] of policies.entries()) {
    const policy = await plane.api.get({
      apiVersion: API_VERSION,
      kind: "ValidatingAdmissionPolicy",
      metadata: { name },
    });
    ours[EXPRESSIONS[index]] = (await evaluate(policy, requestFor(stored)))[0].message;
    // A warning is a quoted string in a header, which Node reads as Latin-1.
    theirs[EXPRESSIONS[index]] = Buffer.from(objections.get(name), "latin1").toString().replace(/\\(.)/g, "$1");
  }
  expect(ours).toEqual(theirs);
});
