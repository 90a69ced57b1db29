import { randomBytes } from "node:crypto";
import { mkdtempSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { target } from "../support/api.ts";
import { CHART } from "../support/chart.ts";
import type { ControlPlane } from "../support/control-plane.ts";
import { helm } from "../support/helm.ts";
import { KEELSON } from "../support/keelson.ts";
import { output } from "../support/process.ts";
import { program } from "../support/programs.ts";
import { LOGIN, Registry } from "../support/registry.ts";
import { waitUntil } from "../support/wait.ts";
import { Containerd, SANDBOX_IMAGE } from "./support/containerd.ts";
import { alpine, alpineFiles, keelsonImage, sleeper } from "./support/images.ts";
import { startNodeCluster } from "./support/kubelet.ts";
import { pushDatabase } from "./support/published.ts";
import { writeTrivyDatabase } from "./support/trivy-database.ts";
import { MIRROR, startWayOut, type WayOut } from "./support/way-out.ts";

const PATIENT = { timeoutMs: 180_000, intervalMs: 500 };
const named = (name) => `registry.test/${name}:1`;
const VULNERABLE = { critical: "1.0-r0" };
const IMAGE_JOBS = target("eraser.sh/v1", "ImageJob");

/** A scanner of someone else's: it lists the image named `clean` for removal. Its pipes are its user's alone, as in Eraser's template. */
const CUSTOM_SCANNER = `cd /run/eraser.sh/shared-data
test "$0 $ERASER_RUNTIME_NAME" = "--config=/config/controller_manager_config.yaml containerd"
test -S /run/cri/cri.sock && grep -q custom-setting /config/controller_manager_config.yaml
mkfifo -m 600 eraseCompleteScan
until [ -p collectScan ]; do sleep 0.1; done
picked=$(grep -o '{[^}]*clean[^}]*}' collectScan)
mkfifo -m 600 scanErase && echo "[$picked]" > scanErase
test "$(cat eraseCompleteScan)" = complete`;

const containerd = new Containerd();
const stopping = new AbortController();
const database = writeTrivyDatabase(mkdtempSync(join(tmpdir(), "trivy-")));
let plane: ControlPlane;
let registry: Registry;
let wayOut: WayOut;

function release(verb, runtimeConfig) {
  const values = {
    image: { repository: "registry.test/keelson", tag: "1" },
    global: { resources: { requests: { cpu: "10m" } } },
    admissionController: { replicas: 1 },
    reportsController: { extraArgs: { scanMode: "jobs", scanShards: 2 } },
    cleanupController: {
      scheduler: "cronjob",
      rbac: { clusterRole: { extraResources: [{ apiGroups: [""], resources: ["configmaps"], verbs: ["delete"] }] } },
    },
    imagesController: {
      enabled: true,
      caCertificates: { data: wayOut.authority },
      extraEnvVars: [
        { name: "HTTPS_PROXY", valueFrom: { secretKeyRef: { name: "proxy", key: "url" } } },
        { name: "NO_PROXY", value: "10.96.0.0/16,10.88.0.0/24,.svc" },
      ],
    },
    runtimeConfig: {
      manager: {
        runtime: { address: `unix://${containerd.socket}` },
        imageJob: { cleanup: { delayOnSuccess: "1h" } },
        pullSecrets: ["mirror"],
        ...runtimeConfig.manager,
      },
      components: runtimeConfig.components,
    },
  };
  const file = join(plane.folder, "values.json");
  writeFileSync(file, JSON.stringify(values));
  return helm(
    plane,
    verb,
    "keelson",
    CHART,
    "--namespace=keelson",
    "--create-namespace",
    "--values",
    file,
    "--wait",
    "--timeout=4m",
  );
}

/** Turns the collector on with this scanner, forgets its last run so that one is due, and gives the job once it has ended. */
async function collectWith(scanner) {
  const earlier = await jobNames();
  await release("upgrade", { components: { scanner: { request: { cpu: "10m" }, ...scanner } } });
  if (earlier.length > 0) await plane.api.delete(target("v1", "ConfigMap", "keelson-images-state", "keelson"));
  return outcomeAfter(earlier);
}

async function outcomeAfter(earlier) {
  const hasEnded = ({ metadata, status }) => !earlier.includes(metadata.name) && status?.deleteAfter;
  const { metadata, status } = await waitUntil(
    "the image job",
    async () => (await plane.api.list(IMAGE_JOBS)).find(hasEnded),
    PATIENT,
  );
  return `${status.phase}: ${metadata.annotations["keelson.dev/message"]}`;
}

const jobNames = async () => (await plane.api.list(IMAGE_JOBS)).map(({ metadata }) => metadata.name);

/** As `collectWith`, for a whole configuration and without Helm. */
async function collectUnder({ manager, ...rest }) {
  const earlier = await jobNames();
  const config = {
    ...rest,
    manager: {
      runtime: { address: `unix://${containerd.socket}` },
      pullSecrets: ["mirror"],
      imageJob: { cleanup: { delayOnSuccess: "1h" } },
      ...manager,
    },
  };
  const data = { "controller_manager_config.yaml": JSON.stringify(config) };
  await plane.api.patch(target("v1", "ConfigMap", "eraser-manager-config", "keelson"), { data });
  await plane.api.delete(target("v1", "ConfigMap", "keelson-images-state", "keelson"));
  return outcomeAfter(earlier);
}

const history = (...args) =>
  output(process.execPath, [KEELSON, "node", "history", `--kubeconfig=${plane.kubeconfig}`, ...args]);
const lastRun = async () => JSON.parse(await history("--last=1", "-o", "json")).runs[0];

const pod = (name, spec = {}) => ({
  ...target("v1", "Pod", name),
  spec: { containers: [{ name: "main", image: named("running") }], ...spec },
});

beforeAll(async () => {
  await containerd.start();
  const shell = Object.fromEntries(
    ["sh", "grep", "mkfifo", "sleep", "cat"].map((name) => [`bin/${name}`, { from: program("busybox") }]),
  );
  await containerd.add(
    await keelsonImage(named("keelson")),
    sleeper(SANDBOX_IMAGE, alpineFiles(VULNERABLE)),
    sleeper(named("running"), alpineFiles(VULNERABLE)),
    alpine(named("vulnerable"), VULNERABLE),
    alpine(named("excluded"), VULNERABLE),
    alpine(named("clean"), { critical: "2.0-r0" }),
    {
      names: [named("custom-scanner")],
      files: shell,
      config: { Entrypoint: ["/bin/sh", "-ec", CUSTOM_SCANNER], Env: ["PATH=/bin"], User: "65532" },
    },
  );
  plane = await startNodeCluster(containerd, stopping.signal);
  registry = await Registry.start(plane, true);
  wayOut = await startWayOut(plane.folder, registry.host, stopping.signal);
  await plane.api.create(target("v1", "Namespace", "keelson"));
  await plane.api.create({ ...target("v1", "Secret", "proxy", "keelson"), stringData: { url: wayOut.proxy } });
  await plane.api.create({
    ...target("v1", "Secret", "mirror", "keelson"),
    type: "kubernetes.io/dockerconfigjson",
    stringData: { ".dockerconfigjson": JSON.stringify({ auths: { [MIRROR]: { auth: LOGIN } } }) },
  });
  await release("install", { components: { collector: { enabled: false } } }).catch(async (error) => {
    throw new Error(`${error.message}\n${await describeNode()}`);
  });
});
afterEach(async ({ task }) => {
  if (task.result?.state === "fail") console.log(await describeNode());
});
afterAll(async () => {
  stopping.abort();
  await plane?.stop();
  await containerd.stop();
});

async function describeNode() {
  const { stdout } = await plane.kubectl([
    "get",
    "pods,events",
    "--all-namespaces",
    "--field-selector=metadata.namespace!=kube-system",
  ]);
  const logs = readdirSync("/var/log/pods", { recursive: true }).filter((file) => file.endsWith(".log"));
  return [
    stdout,
    ...logs.map((file) => `${file}\n${readFileSync(join("/var/log/pods", file), "utf8").slice(-1200)}`),
  ].join("\n");
}

test("a bad Pod is refused through the Service, and a good one runs", async () => {
  const validate = { failureAction: "Enforce", podSecurity: { level: "baseline", version: "latest" } };
  const rules = [
    { name: "baseline", match: { any: [{ resources: { kinds: ["Pod"], namespaces: ["default"] } }] }, validate },
  ];
  await waitUntil("the policy", () =>
    plane.api.create({ ...target("kyverno.io/v1", "ClusterPolicy", "baseline"), spec: { rules } }),
  );
  const refusal = () =>
    plane.api.create(pod("bad", { hostPID: true }), { dryRun: "All" }).then(
      () => "",
      ({ message }) => message,
    );
  await waitUntil("a refusal", async () => (await refusal()).includes("spec.hostPID is forbidden"));
  const good = await plane.api.create(pod("good"));
  await waitUntil("the good Pod", async () => (await plane.api.get(good)).status.phase === "Running", PATIENT);
});

test("a sharded scan Job and a cleanup CronJob run as Pods", async () => {
  const doomed = await plane.api.create(target("v1", "ConfigMap", "doomed"));
  const judged = await plane.api.create(target("v1", "ConfigMap", "judged"));
  const match = (name) => ({ any: [{ resources: { kinds: ["ConfigMap"], names: [name] } }] });
  await plane.api.create({
    ...target("kyverno.io/v2", "CleanupPolicy", "sweep"),
    spec: { schedule: "* * * * *", match: match("doomed") },
  });
  const rules = [
    { name: "team", match: match("judged"), validate: { pattern: { metadata: { labels: { team: "?*" } } } } },
  ];
  await plane.api.create({ ...target("kyverno.io/v1", "ClusterPolicy", "team"), spec: { admission: false, rules } });

  const jobsIn = (namespace) => plane.api.list(target("batch/v1", "Job", "", namespace));
  await waitUntil(
    "a scan Job of two shards",
    async () => (await jobsIn("keelson")).some(({ status }) => status.completedIndexes === "0,1"),
    PATIENT,
  );
  const report = target("wgpolicyk8s.io/v1alpha2", "PolicyReport", judged.metadata.uid);
  expect((await waitUntil("the report", () => plane.api.get(report), PATIENT)).results).toMatchObject([
    { policy: "team", result: "fail" },
  ]);
  await waitUntil(
    "the CronJob's Job",
    async () => (await jobsIn("default")).some(({ status }) => status.succeeded === 1),
    PATIENT,
  );
  expect(await plane.api.get(doomed)).toBeUndefined();
});

test("G19: a scheduled job whose scanner has no database fails with the cause, and removes nothing", async () => {
  const before = await containerd.tags();
  const outcome = await collectWith({ config: "deleteFailedImages: true\ndbRepo: 127.0.0.1:1/db" });
  expect(outcome).toMatch(/^Failed: 0 succeeded, 1 failed, 0 skipped; test-node: scanner: the scanner cannot run/);
  expect(await containerd.tags()).toEqual(before);
});

test("a scheduled job removes a vulnerable unused image, and leaves the clean, running, excluded and sandbox ones", async () => {
  const data = { "list.json": JSON.stringify({ excluded: [named("excluded")] }) };
  await plane.api.create({
    ...target("v1", "ConfigMap"),
    metadata: { name: "excluded", namespace: "keelson", labels: { "eraser.sh/exclude.list": "true" } },
    data,
  });
  const outcome = await collectWith({
    config: `cacheDir: ${database}`,
    volumes: [{ name: "database", hostPath: { path: database } }],
  });
  expect(outcome).toBe("Completed: 1 succeeded, 0 failed, 0 skipped");
  expect(await containerd.tags()).toEqual(
    ["clean", "custom-scanner", "excluded", "keelson", "running", "sandbox"].map(named),
  );
});

test("a custom scanner's image decides in Trivy's place", async () => {
  const outcome = await collectWith({
    image: { repo: "registry.test/custom-scanner", tag: "1" },
    config: "custom-setting: 1",
  });
  expect(outcome).toBe("Completed: 1 succeeded, 0 failed, 0 skipped");
  expect(await containerd.tags()).not.toContain(named("clean"));
});

test("an image is scanned once for each database, which comes through the proxy from a private mirror", async () => {
  await containerd.add(alpine(named("bad"), VULNERABLE));
  const first = await pushDatabase(registry, "db");
  const components = { scanner: { request: { cpu: "10m" }, config: `dbRepo: ${MIRROR}/db` } };
  const downloads = () =>
    wayOut.requests.filter((line) => /^trivy.*manifests/i.test(line)).map((line) => line.replace(/.*\//, ""));
  const listed = (outcome) => [
    { node: "test-node", images: [{ name: named("bad"), outcome, cause: "CVE-2099-0001 (CRITICAL)" }] },
  ];
  const succeeded = "Completed: 1 succeeded, 0 failed, 0 skipped";

  expect(await collectUnder({ manager: { dryRun: true }, components })).toBe(succeeded);
  expect(await lastRun()).toMatchObject({ dryRun: true, nodes: listed("would remove") });
  expect([...new Set(downloads())]).toEqual([first]);
  expect(await containerd.tags()).toContain(named("bad"));
  expect(JSON.stringify(await plane.api.list(target("v1", "Pod", "", "keelson")))).not.toContain(wayOut.proxy);

  const before = downloads().length;
  expect(await collectUnder({ components })).toBe(succeeded);
  expect(await lastRun()).toMatchObject({ dryRun: false, nodes: listed("removed") });
  expect([downloads().length, await containerd.tags()]).toEqual([before, expect.not.arrayContaining([named("bad")])]);
  expect(await history("--image=bad", "--node=test-node")).toMatch(
    /^ {2}test-node\n {4}removed +[\d.]+ kB {2}[a-f0-9]{12} {2}registry.test\/bad:1 {2}\(CVE-2099-0001 \(CRITICAL\)\)$/m,
  );
  expect((await plane.kubectl(["get", "imagejobs"])).stdout).toMatch(
    /^NAME +PHASE +DESIRED +SUCCEEDED +FAILED +SKIPPED +AGE\n[\s\S]* Completed +1 +1 +0 +0 /,
  );
});

test("under a v1alpha1 configuration, a node with no room is skipped and tried again, and a long list is on record", async () => {
  const names = Array.from({ length: 28 }, () => named(randomBytes(115).toString("hex")));
  await containerd.add(...names.map((name) => ({ names: [name], files: { name } })));
  const node = target("v1", "Node", "test-node");
  const { allocatable } = (await plane.api.get(node)).status;
  const config = (cpu) => ({
    apiVersion: "eraser.sh/v1alpha1",
    manager: { imageJob: { retryDelay: "1h", cleanup: { delayOnSuccess: "1h" } }, logLevel: "debug" },
    components: { scanner: { enabled: false }, eraser: { request: { cpu } } },
  });
  expect(await collectUnder(config(`${Number.parseInt(allocatable.cpu, 10) + 1}`))).toMatch(
    /^Completed: 0 succeeded, 0 failed, 1 skipped; test-node: skipped for lack of room: .*cpu/,
  );

  // The Pod now fits, and the hour has passed.
  const earlier = await jobNames();
  const configMap = await plane.api.get(target("v1", "ConfigMap", "eraser-manager-config", "keelson"));
  const written = JSON.parse(configMap.data["controller_manager_config.yaml"]);
  const smaller = JSON.stringify({ ...written, components: config("10m").components });
  await plane.api.patch(configMap, { data: { "controller_manager_config.yaml": smaller } });
  const state = await plane.api.get(target("v1", "ConfigMap", "keelson-images-state", "keelson"));
  await plane.api.patch(state, {
    data: { collectorRetry: JSON.stringify({ ...JSON.parse(state.data.collectorRetry), atMs: 0 }) },
  });
  expect(await outcomeAfter(earlier)).toBe("Completed: 1 succeeded, 0 failed, 0 skipped");
  const { job, startedBy, nodes } = await lastRun();
  expect([startedBy, nodes[0].images.map(({ name }) => name)]).toEqual([
    "the schedule, retry 1",
    expect.arrayContaining(names),
  ]);
  const [{ status }] = await plane.api.list(target("v1", "Pod", "", "keelson"), {
    labelSelector: `keelson.dev/image-job=${job}`,
  });
  expect(status.containerStatuses.find(({ name }) => name === "remover").state.terminated.message).toContain(
    "detailsInLog",
  );
});

test("helm uninstall runs its hook, and leaves no webhook", async () => {
  await helm(plane, "uninstall", "keelson", "--namespace=keelson");
  expect(await plane.api.list(target("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"))).toEqual([]);
  expect([await plane.api.list(IMAGE_JOBS), await plane.api.list(target("batch/v1", "CronJob"))]).toEqual([[], []]);
  await plane.api.create(pod("bad", { hostPID: true }), { dryRun: "All" });
});
