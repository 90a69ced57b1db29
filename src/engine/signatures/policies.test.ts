import { generateKeyPairSync, sign } from "node:crypto";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { evaluate, fromYaml, legacyPolicy, requestFor } from "../../../test/support/engine.ts";
import { runPipeline } from "../../evaluate/pipeline.ts";
import { Session } from "../../evaluate/session.ts";
import { LookupFailed } from "../../lang/host.ts";
import { imageWorld } from "../../lookups/registry/world.ts";
import { compilePolicy } from "../compile.ts";
import { PolicySet } from "../policy-set.ts";

const DIGEST = `sha256:${"a".repeat(64)}`;
const podOf = (image, metadata = {}) => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { name: "p", namespace: "n", ...metadata },
  spec: { containers: [{ name: "c", image }] },
});

/** Images under `good/` are signed, and attest `{score: 1}`. */
const registry = {
  answer({ query }) {
    if (query.image.includes("down")) throw new LookupFailed("the registry cannot be reached");
    if (query.ask === "digest") return DIGEST;
    return query.image.includes("good/")
      ? { payloads: [{ predicate: { score: 1 } }] }
      : { problem: "no signatures found" };
  },
};

async function inPhase(type, policy, object) {
  const { compiled, diagnostics } = compilePolicy(policy);
  expect(diagnostics).toEqual([]);
  return runPipeline(new Session({ world: registry }), new PolicySet([compiled]), requestFor(object), {
    phases: [type],
  });
}

describe("verifyImages", () => {
  const policy = (more = "") =>
    legacyPolicy(
      `{verifyImages: [{imageReferences: ['*'], attestors: [{entries: [{keys: {publicKeys: k}}]}]${more}}]}`,
    );

  test("pins a verified image, and records it", async () => {
    const { mutated: object } = await inPhase("verifyImages", policy(), podOf("r.test/good/a:1"));
    expect(object.spec.containers[0].image).toBe(`r.test/good/a:1@${DIGEST}`);
    expect(object.metadata.annotations).toEqual({ "kyverno.io/verify-images": '{"r.test/good/a:1":"pass"}' });
  });

  test("never believes the record", async () => {
    const image = `r.test/bad/a@${DIGEST}`;
    const { results } = await inPhase(
      "validate",
      policy(),
      podOf(image, { annotations: { "kyverno.io/verify-images": JSON.stringify({ [image]: "pass" }) } }),
    );
    expect(results).toMatchObject([{ status: "fail", path: ["spec", "containers", 0, "image"] }]);
  });

  test("judges named attestations by a deny condition", async () => {
    const denyAbove = (limit) =>
      policy(
        `, attestations: [{name: scan, type: t}], validate: {message: too high, deny: {conditions: {all: [{key: '{{ scan.score }}', operator: GreaterThan, value: ${limit}}]}}}`,
      );
    expect((await inPhase("verifyImages", denyAbove(0), podOf("r.test/good/a:1"))).results).toMatchObject([
      { status: "fail", message: "too high" },
    ]);
    expect((await inPhase("verifyImages", denyAbove(1), podOf("r.test/good/a:1"))).results).toMatchObject([
      { status: "pass" },
    ]);
  });

  test("refuses a rule on every kind", () => {
    const { diagnostics } = compilePolicy(
      legacyPolicy("{match: {any: [{resources: {kinds: ['*']}}]}, verifyImages: [{imageReferences: ['*']}]}"),
    );
    expect(diagnostics).toContainEqual(
      expect.objectContaining({ severity: "error", problem: expect.stringContaining("wildcard") }),
    );
  });

  test.each(["awskm:///alias/k", "awskms:/alias/k", "k8s://name"])(
    "refuses the key %s, and quotes only its scheme",
    (key) => {
      const { diagnostics } = compilePolicy(
        legacyPolicy(`{verifyImages: [{imageReferences: ['*'], attestors: [{entries: [{keys: {kms: '${key}'}}]}]}]}`),
      );
      expect(diagnostics).toMatchObject([
        { severity: "error", problem: expect.stringMatching(/starts with \w+:\/+ where/) },
      ]);
    },
  );

  test("refuses a malformed name of a KMS key", () => {
    const { diagnostics } = compilePolicy(
      legacyPolicy(
        "{verifyImages: [{imageReferences: ['*'], attestors: [{entries: [{keys: {kms: 'azurekms://vault.example/k'}}]}]}]}",
      ),
    );
    expect(diagnostics).toMatchObject([
      {
        severity: "error",
        problem: "Invalid value: the key must have the form azurekms://VAULT.vault.azure.net/KEY[/VERSION]",
      },
    ]);
  });
});

describe("ImageValidatingPolicy", () => {
  const VERIFIED = "images.containers.all(i, verifyAttestationSignatures(i, attestations.scan, [attestors.ci]) > 0)";
  const READ = "images.containers.all(i, extractPayload(i, attestations.scan).predicate.score == 1)";
  const policy = (expression) =>
    fromYaml(`
      apiVersion: policies.kyverno.io/v1
      kind: ImageValidatingPolicy
      metadata: {name: p}
      spec:
        matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
        matchImageReferences: [{glob: 'r.test/*'}]
        validationConfigurations: {verifyDigest: false}
        attestors: [{name: ci, cosign: {key: {data: k}}}]
        attestations: [{name: scan, intoto: {type: t}}]
        validations: [{expression: "${expression}"}]`);

  test.each([
    ["reads a verified payload", `${VERIFIED} && ${READ}`, "r.test/good/a:1", "pass"],
    ["reads no payload before it is verified", READ, "r.test/good/a:1", "error"],
    ["fails an image without the attestation", VERIFIED, "r.test/bad/a:1", "fail"],
    ["leaves other images alone", VERIFIED, "other.test/bad/a:1", "pass"],
    ["lets no `||` hide an unreachable registry", `${VERIFIED} || true`, "r.test/down/a:1", "error"],
    ["requires that a policy that verifies misses no image", `true || ${VERIFIED}`, "r.test/good/a:1", "fail"],
    ["judges by its validations alone where none verifies", "true", "r.test/bad/a:1", "pass"],
  ])("%s", async (_, expression, image, status) => {
    expect((await inPhase("validate", policy(expression), podOf(image))).results).toMatchObject([{ status }]);
  });

  test("pins the images of a controller's template", async () => {
    const deployment = {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata: { name: "d", namespace: "n" },
      spec: { template: { spec: podOf("r.test/good/a:1").spec } },
    };
    const { mutated: object } = await inPhase("verifyImages", policy(VERIFIED), deployment);
    expect(object.spec.template).toEqual({ spec: podOf(`r.test/good/a:1@${DIGEST}`).spec });
  });
});

describe("a signed manifest", () => {
  const keys = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const text = Buffer.from(JSON.stringify(podOf("a:1")));
  const annotations = {
    "cosign.sigstore.dev/message": gzipSync(text).toString("base64"),
    "cosign.sigstore.dev/signature": sign("sha256", text, keys.privateKey).toString("base64"),
  };
  const attestors = [{ entries: [{ keys: { publicKeys: keys.publicKey.export({ type: "spki", format: "pem" }) } }] }];
  const ignoreFields = [{ objects: [{ kind: "Pod" }], fields: ["spec.priorityClassName"] }];
  const policy = legacyPolicy(JSON.stringify({ validate: { manifests: { attestors, ignoreFields } } }));

  test.each([
    ["as signed", {}, "pass"],
    ["with server defaults", { dnsPolicy: "ClusterFirst", securityContext: {} }, "pass"],
    ["with an ignored field", { priorityClassName: "high" }, "pass"],
    ["with another value where a default would be", { dnsPolicy: "None" }, "fail"],
    ["with an added field", { hostPID: true }, "fail"],
    ["with an added element that is empty", { tolerations: [{}] }, "fail"],
    ["with a changed field", podOf("b:1").spec, "fail"],
    ["with a field taken away", { containers: [{ name: "c" }] }, "fail"],
  ])("%s", async (_, changes, status) => {
    const pod = podOf("a:1", { annotations, uid: "1" });
    const request = requestFor({ ...pod, spec: { ...pod.spec, ...changes } });
    expect(await evaluate(policy, request, imageWorld({ answer: () => null }, { namespace: "" }))).toMatchObject([
      { status },
    ]);
  });

  test("with a message that was not signed", async () => {
    const forged = {
      ...annotations,
      "cosign.sigstore.dev/message": gzipSync(JSON.stringify(podOf("b:1"))).toString("base64"),
    };
    expect(
      await evaluate(
        policy,
        requestFor(podOf("b:1", { annotations: forged })),
        imageWorld({ answer: () => null }, { namespace: "" }),
      ),
    ).toMatchObject([{ status: "fail" }]);
  });
});
