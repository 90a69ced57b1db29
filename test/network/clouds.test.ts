// Registry logins and KMS keys, all behind tinyproxy and under a private authority. AWS is moto, and Vault is Vault.
import { constants, generateKeyPairSync, type KeyPairKeyObjectResult, sign } from "node:crypto";
import { chmodSync, mkdirSync } from "node:fs";
import type { RequestListener } from "node:http";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import type { JsonObject } from "../../src/values/json.ts";
import { celPolicy, installPolicies, legacyPolicy, refusalOf } from "../support/admission.ts";
import type { ControlPlane } from "../support/control-plane.ts";
import { serveKeelson, startCluster } from "../support/keelson.ts";
import { type Environment, freePort, output } from "../support/process.ts";
import { program } from "../support/programs.ts";
import { Registry } from "../support/registry.ts";
import { waitUntil } from "../support/wait.ts";
import { Company, forwardTo } from "./company.ts";
import { azure, GOOGLE_KEY, github, google, POD_TOKEN, TENANT } from "./mock-clouds.ts";

const ECR = "123456789012.dkr.ecr.eu-west-1.amazonaws.com";
const AWS_KEY = "awskms:///arn:aws:kms:eu-west-1:123456789012:alias/signing";
const ec = (namedCurve: string): KeyPairKeyObjectResult => generateKeyPairSync("ec", { namedCurve });
const keys = { p256: ec("P-256"), p384: ec("P-384"), rsa: generateKeyPairSync("rsa", { modulusLength: 2048 }) };

let company: Company;
let registry: Registry;
let identities: Environment;
let [moto, vault] = ["", ""];

const toRegistry: RequestListener = (request, response) => forwardTo(registry.host)(request, response);
const toMoto: RequestListener = (request, response) => forwardTo(moto)(request, response);
/** moto hands out logins for ECR, and holds no images. */
const ecr: RequestListener = (request, response) => {
  if (request.headers.authorization === `Basic ${btoa("AWS:123456789012-auth-token")}`) toRegistry(request, response);
  else response.writeHead(401, { "www-authenticate": 'Basic realm="ecr"' }).end("Not Authorized");
};
const callsTo = (host: string, from: number): typeof company.requests =>
  company.requests.slice(from).filter(({ headers }) => headers.host === host);

async function post(url: string, headers: Record<string, string>, body: object): Promise<JsonObject> {
  const reply = await fetch(url, { method: "POST", headers, body: JSON.stringify(body) });
  if (!reply.ok) throw new Error(await reply.text());
  return JSON.parse((await reply.text()) || "{}") as JsonObject;
}

function kms(action: string, body: object): Promise<JsonObject> {
  const authorization = "AWS4-HMAC-SHA256 Credential=test/20260101/eu-west-1/kms/aws4_request";
  const headers = {
    authorization,
    "x-amz-target": `TrentService.${action}`,
    "content-type": "application/x-amz-json-1.1",
  };
  return post(`http://${moto}`, headers, body);
}
const askVault = (path: string, body: object = {}): Promise<JsonObject> =>
  post(`http://${vault}/v1/${path}`, { "x-vault-token": "root" }, body);

async function signByCosign(tag: string, key: string): Promise<void> {
  const { digest } = await registry.image("app", tag);
  const flags = ["--yes", "--tlog-upload=false", "--use-signing-config=false", "--new-bundle-format=false"];
  const env = { VAULT_ADDR: `http://${vault}`, VAULT_TOKEN: "root", TUF_MIRROR: `http://${registry.host}/no-tuf` };
  await output(program("cosign"), ["sign", "--key", key, ...flags, `${registry.host}/app@${digest}`], { env });
}

type Sign = (payload: Buffer) => Buffer | Promise<Buffer>;

const byKey =
  ({ privateKey }: KeyPairKeyObjectResult, hash: string, padding?: number): Sign =>
  (payload) =>
    sign(hash, payload, { key: privateKey, padding });

/** Cosign cannot sign with moto, which hashes a digest again. */
const byMoto: Sign = async (payload) => {
  const request = { KeyId: "alias/signing", Message: payload.toString("base64"), SigningAlgorithm: "ECDSA_SHA_256" };
  return Buffer.from(String((await kms("Sign", request)).Signature), "base64");
};

async function signHere(name: string, signer: Sign): Promise<void> {
  const [repository = "", tag = ""] = name.split(":");
  const { digest } = await registry.image(repository, tag);
  const payload = JSON.stringify({ critical: { image: { "docker-manifest-digest": digest } } });
  const signature = (await signer(Buffer.from(payload))).toString("base64");
  const layer = await registry.blob(repository, "application/vnd.dev.cosign.simplesigning.v1+json", payload);
  const annotations = { "dev.cosignproject.cosign/signature": signature };
  await registry.image(repository, `${digest.replace(":", "-")}.sig`, tag, [{ ...layer, annotations }]);
}

beforeAll(async () => {
  company = await Company.start({
    [ECR]: ecr,
    "aws.example": toMoto,
    "kms.example": toMoto,
    "vault.example": (request, response) => forwardTo(vault)(request, response),
    "registry.example": toRegistry,
    ...google(toRegistry, {
      2: ["RSA_SIGN_PSS_2048_SHA256", keys.rsa.publicKey],
      9: ["EC_SIGN_P384_SHA384", keys.p384.publicKey],
      10: ["EC_SIGN_P256_SHA256", keys.p256.publicKey],
    }),
    ...azure(toRegistry, { k: keys.p256.publicKey, "k/abc1": keys.p384.publicKey, rsa: keys.rsa.publicKey }),
    ...github(toRegistry),
  });
  registry = await Registry.start(company);
  const motoPort = await freePort();
  [moto, vault] = [`127.0.0.1:${motoPort}`, `127.0.0.1:${await freePort()}`];
  company.startDaemon("moto", program("moto_server"), ["-H", "127.0.0.1", "-p", `${motoPort}`]);
  const dev = ["-dev", "-dev-no-store-token", "-dev-root-token-id=root", `-dev-listen-address=${vault}`];
  company.startDaemon("vault", program("vault"), ["server", ...dev]);
  const { KeyMetadata } = await waitUntil("moto", () =>
    kms("CreateKey", { KeySpec: "ECC_NIST_P256", KeyUsage: "SIGN_VERIFY" }),
  );
  await kms("CreateAlias", { AliasName: "alias/signing", TargetKeyId: (KeyMetadata as JsonObject).KeyId });
  await waitUntil("Vault", () => askVault("sys/mounts/transit", { type: "transit" }));
  await askVault("transit/keys/signing", { type: "ecdsa-p256" });

  await registry.image("app", "unsigned");
  await signHere("app:aws", byMoto);
  await signByCosign("vault", "hashivault://signing");
  for (const name of ["app:p256", "public:p256"]) await signHere(name, byKey(keys.p256, "sha256"));
  await signHere("app:p384", byKey(keys.p384, "sha384"));
  await signHere("app:rsa", byKey(keys.rsa, "sha256"));
  await signHere("app:pss", byKey(keys.rsa, "sha256", constants.RSA_PKCS1_PSS_PADDING));

  // What each cloud's workload identity gives a Pod.
  const file = company.write("pod-token", POD_TOKEN);
  identities = {
    AWS_ENDPOINT_URL: "https://aws.example",
    AWS_ROLE_ARN: "arn:aws:iam::123456789012:role/keelson",
    AWS_WEB_IDENTITY_TOKEN_FILE: file,
    GOOGLE_APPLICATION_CREDENTIALS: company.write("google.json", {
      type: "external_account",
      audience: "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/k8s",
      subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
      token_url: "https://sts.googleapis.com/v1/token",
      credential_source: { file },
    }),
    ...{ AZURE_TENANT_ID: TENANT, AZURE_CLIENT_ID: TENANT, AZURE_FEDERATED_TOKEN_FILE: file },
    ...{ GITHUB_TOKEN: "from-github", GITHUB_ACTOR: "ci" },
    ...{ VAULT_ADDR: "https://vault.example", VAULT_TOKEN: "root" },
  };
});
afterAll(() => company?.stop());

function verifying(key: string, more: JsonObject = {}): JsonObject {
  const named = { [key.includes("://") ? "kms" : "publicKeys"]: key, rekor: { ignoreTlog: true } };
  const entry = { imageReferences: ["*"], failureAction: "Enforce", attestors: [{ entries: [{ keys: named }] }] };
  return legacyPolicy("verify", "Pod", { verifyImages: [{ ...entry, ...more }] }, { background: false });
}

function podOf(...images: string[]): JsonObject {
  const containers = images.map((image, index) => ({ name: `c${index}`, image }));
  return { apiVersion: "v1", kind: "Pod", metadata: { name: "p", namespace: "default" }, spec: { containers } };
}

/** The results of `apply`, one a line. */
async function apply(policy: JsonObject, images: string[], env: Environment = {}): Promise<string> {
  const files = [company.write("policy.json", policy), "-r", company.write("pod.json", podOf(...images))];
  const { code, stdout, stderr } = await company.keelson(
    ["apply", ...files, "--registry", "--policy-report", "--output-format", "json"],
    { ...identities, ...env },
  );
  const { results } = JSON.parse(stdout || JSON.stringify({ results: [{ result: code, message: stderr }] })) as {
    results: JsonObject[];
  };
  return results.map(({ result, message }) => `${result}: ${message}`).join("\n");
}

const P256 = keys.p256.publicKey.export({ type: "spki", format: "pem" }).toString();
const using = (provider: string, more: JsonObject = {}): JsonObject =>
  verifying(P256, { imageRegistryCredentials: { providers: [provider], ...more } });
const PASSES = /^(?:pass: .*\n?)+$/;

describe("registry logins", () => {
  test.each([
    ["amazon", ECR, "aws.example", 2],
    ["google", "europe-docker.pkg.dev", "sts.googleapis.com", 1],
    ["azure", "team.azurecr.io", "login.microsoftonline.com", 1],
    ["github", "ghcr.io", "", 0],
  ])("%s logs in to %s once, and only when it is enabled", async (provider, host, issuer, calls) => {
    const from = company.requests.length;
    expect(await apply(verifying(P256), [`${host}/app:p256`])).toMatch(
      new RegExp(`^error: .*UNAUTHORIZED.*provider ${provider} is not enabled`),
    );
    expect(await apply(using(provider), [`${host}/app:p256`, `${host}/public:p256`])).toMatch(PASSES);
    expect(callsTo(issuer, from)).toHaveLength(calls);
  });

  test("Google takes a service account's key too", async () => {
    const private_key = keys.rsa.privateKey.export({ type: "pkcs8", format: "pem" });
    const file = company.write("account.json", { type: "service_account", client_email: "k@p.example", private_key });
    const env = { GOOGLE_APPLICATION_CREDENTIALS: file };
    expect(await apply(using("google"), ["europe-docker.pkg.dev/app:p256"], env)).toMatch(PASSES);
  });

  test("Azure's library is not troubled by a proxy that has no scheme", async () => {
    const HTTPS_PROXY = company.proxy.replace("http://staff", "%73taff");
    expect(await apply(using("azure"), ["team.azurecr.io/app:p256"], { HTTPS_PROXY })).toMatch(PASSES);
  });

  test.each([
    ["google", "europe-docker.pkg.dev", { GOOGLE_APPLICATION_CREDENTIALS: undefined }],
    ["azure", "team.azurecr.io", { AZURE_TENANT_ID: TENANT.replaceAll("1", "2") }],
  ])(
    "when the %s login fails, a public image passes, and a private one's error says why",
    async (provider, host, env) => {
      expect(await apply(using(provider), [`${host}/public:p256`], env)).toMatch(PASSES);
      expect(await apply(using(provider), [`${host}/app:p256`], env)).toMatch(
        new RegExp(`^error: .*UNAUTHORIZED.*the ${provider} login failed: .*who are you`, "s"),
      );
    },
  );

  test("a token goes to no other host, and over no unverified connection", async () => {
    const from = company.requests.length;
    expect(await apply(using("google"), ["gcr.io/app:p256"])).toMatch(
      /^error: .*refusing to send .* to elsewhere.example/,
    );
    const insecure = using("github", { allowInsecureRegistry: true });
    expect(await apply(insecure, ["ghcr.io/app:p256"], { SSL_CERT_FILE: undefined })).toMatch(/^error: .*certificate/);
    expect(company.requests.slice(from).filter(({ headers }) => headers.authorization)).toEqual([]);
  });

  test("Docker's credential helpers are run", async () => {
    mkdirSync(join(company.folder, "docker"));
    const script = `#!/bin/sh\n[ "$1 $(cat)" = "get ghcr.io" ] && echo '{"Username": "ci", "Secret": "from-github"}'`;
    chmodSync(company.write("docker/docker-credential-test", script), 0o755);
    company.write("docker/config.json", { credHelpers: { "ghcr.io": "test" }, credsStore: "absent" });
    const folder = join(company.folder, "docker");
    const env = { DOCKER_CONFIG: folder, PATH: `${folder}:${process.env.PATH}` };
    expect(await apply(verifying(P256), ["ghcr.io/app:p256", "team.azurecr.io/public:p256"], env)).toMatch(PASSES);
    expect(await apply(verifying(P256), [`${ECR}/app:p256`], env)).toMatch(
      /^error: .*docker-credential-absent was not found/,
    );
  });
});

describe("KMS keys", () => {
  const check = (key: string, tag: string, env?: Environment): Promise<string> =>
    apply(verifying(key), [`registry.example/app:${tag}`], env);

  test.each([
    [AWS_KEY, "aws", "p256"],
    ["awskms://kms.example/alias/signing", "aws", "vault"],
    ["hashivault://signing", "vault", "aws"],
    [`gcpkms://${GOOGLE_KEY}`, "p256", "p384"],
    [`gcpkms://${GOOGLE_KEY}/versions/9`, "p384", "p256"],
    [`gcpkms://${GOOGLE_KEY}/cryptoKeyVersions/2`, "pss", "rsa"],
    ["azurekms://team.vault.azure.net/k", "p256", "p384"],
    ["azurekms://team.vault.azure.net/k/abc1", "p384", "p256"],
    ["azurekms://team.vault.azure.net/rsa", "rsa", "pss"],
  ])("%s verifies the image %s, and not %s", async (key, own, other) => {
    const env = key.includes("kms.example") ? { AWS_REGION: "eu-west-1" } : {};
    expect(await check(key, own, env)).toMatch(PASSES);
    expect(await check(key, other, env)).toMatch(/^fail: .*invalid signature/);
  });

  test.each([
    [`${AWS_KEY}-absent`, {}, /Alias .* is not found/],
    ["hashivault://signing", { VAULT_TOKEN: "mistaken" }, /vault.example answered 403: .*permission denied/],
    ["awskms://alias/signing", {}, /three slashes, as in awskms:\/\/\/alias\/signing/],
    ["hashivault://absent", {}, /answered 404 for \/v1\/transit\/keys\/absent/],
    ["hashivault://signing", { VAULT_ADDR: "vault.example:8200" }, /VAULT_ADDR is not an http or https URL/],
    [`gcpkms://${GOOGLE_KEY}/versions/3`, {}, /answered 404: no such key/],
    ["azurekms://team.vault.azure.net/absent", {}, /answered 404: no such key/],
  ])("%s with %o is an error that gives the cause", async (key, env, cause) => {
    const outcome = await check(key, "p256", env);
    expect(outcome).toMatch(/^error: .*failed to load the \w+ key/);
    expect(outcome).toMatch(cause);
  });

  test.each(["aws-kms:///alias/signing", "awskms:/alias/signing", "k8s://name"])(
    "the mistyped %s is blamed, and not an unsigned image",
    async (key) => {
      const policy = company.write("policy.json", verifying(key));
      const pod = company.write("pod.json", podOf("registry.example/app:unsigned"));
      const { code, stderr } = await company.keelson(["apply", policy, "-r", pod, "--registry"], identities);
      expect([code, stderr]).toEqual([2, expect.stringMatching(/the key starts with [\w-]+:\/+ where/)]);
    },
  );

  test("the AWS SDK writes nothing to standard error", async () => {
    const policy = company.write("policy.json", verifying(AWS_KEY));
    const pod = company.write("pod.json", podOf("registry.example/app:aws"));
    const result = await company.keelson(["apply", policy, "-r", pod, "--registry"], identities);
    expect(result).toMatchObject({ code: 0, stderr: "" });
  });

  test("Vault's key is its latest version, unless VAULT_KEY_PREFIX names another", async () => {
    await askVault("transit/keys/signing/rotate");
    expect(await check("hashivault://signing", "vault")).toMatch(/^fail/);
    expect(await check("hashivault://signing", "vault", { VAULT_KEY_PREFIX: "vault:v1:" })).toMatch(PASSES);
  });
});

describe("at admission", () => {
  let plane: ControlPlane;
  beforeAll(async () => {
    plane = await startCluster();
  });
  afterAll(() => plane?.stop());

  async function serve(policy: JsonObject, ...flags: string[]): Promise<void> {
    const args = ["--registryCredentialHelpers=default,google,amazon,azure,github", ...flags];
    const { daemon } = await serveKeelson(plane, { roles: "admission", args, env: { ...company.env, ...identities } });
    onTestFinished(async () => {
      await plane.api.delete(policy);
      await daemon.stop();
      // They name this process's port.
      await plane.kubectl(["delete", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "--all"]);
    });
    await installPolicies(plane, policy);
  }
  const refusal = (image: string): Promise<string> => waitUntil("a refusal", () => refusalOf(plane, podOf(image)));
  const tenants = (key: JsonObject): JsonObject => {
    const attestors = [{ name: "ci", cosign: { key, ctlog: { insecureIgnoreTlog: true } } }];
    const expression = "images.containers.all(image, verifyImageSignatures(image, [attestors.ci]) > 0)";
    const spec = {
      attestors,
      credentials: { providers: ["amazon"] },
      validations: [{ expression, message: "unsigned" }],
    };
    return celPolicy("NamespacedImageValidatingPolicy", "verify", "pods", spec, "default");
  };

  test("a signed image behind a proxy, a private CA and an ECR login is verified with a KMS key", async () => {
    const from = company.requests.length;
    await serve(verifying(AWS_KEY));
    expect(await refusal(`${ECR}/app:unsigned`)).toContain("no signatures found");
    expect(await refusal(`${ECR}/app:p256`)).toContain("invalid signature");
    const stored = await plane.api.create(podOf(`${ECR}/app:aws`));
    await plane.api.delete(stored);
    expect(stored).toMatchObject({
      spec: { containers: [{ image: expect.stringContaining(`${ECR}/app:aws@sha256:`) }] },
    });
    // One login and one key served all three, each asked for as the role that the Pod's token was traded for.
    const calls = callsTo("aws.example", from).filter(({ headers }) => headers["x-amz-target"]);
    expect(calls.map(({ headers }) => String(headers["x-amz-target"]).split(".")[1])).toEqual([
      "GetAuthorizationToken",
      "GetPublicKey",
    ]);
    for (const { headers } of calls) expect(headers.authorization).toMatch(/Credential=ASIA\w+\/\d+\/eu-west-1\//);
  });

  test.each([
    ["login", { data: P256 }, `${ECR}/app:p256`],
    ["key", { kms: AWS_KEY }, "registry.example/app:aws"],
  ])("a namespaced policy is not lent a %s", async (_what, key, image) => {
    const from = company.requests.length;
    await serve(tenants(key));
    expect(await refusal(image)).toContain("only with --allow-cloud-identity-in-namespaced-policies");
    expect(callsTo("aws.example", from)).toEqual([]);
  });

  test("unless the operator allows it", async () => {
    await serve(tenants({ kms: AWS_KEY }), "--allow-cloud-identity-in-namespaced-policies");
    expect(await refusal(`${ECR}/app:unsigned`)).toContain("unsigned");
    expect(await refusalOf(plane, podOf(`${ECR}/app:aws`))).toBe("");
  });

  test("the blocklist holds for an endpoint that a policy names, and not for the operator's", async () => {
    const from = company.requests.length;
    await serve(verifying(AWS_KEY.replace("///", "//kms.example/")), "--http-blocklist=kms.example,aws.example");
    expect(await refusal(`${ECR}/app:aws`)).toContain("kms.example is blocked");
    expect(callsTo("kms.example", from)).toEqual([]);
  });
});
