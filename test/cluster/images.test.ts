import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from "vitest";
import { target } from "../support/api.ts";
import { applyChart, type ContainerCommand, containerCommand } from "../support/chart.ts";
import type { ControlPlane } from "../support/control-plane.ts";
import { type Server, serveKeelson, startCluster } from "../support/keelson.ts";
import { freePort } from "../support/process.ts";
import { waitUntil } from "../support/wait.ts";

// The controller, under the chart's RBAC. The tests stand in for the kubelets by writing each Pod's status.

const JOBS = target("eraser.sh/v1", "ImageJob");
const PODS = target("v1", "Pod", "", "keelson");
const imageList = target("eraser.sh/v1", "ImageList", "imagelist");
const inKeelson = (kind, name) => target("v1", kind, name, "keelson");
const NO_COLLECTOR = { collector: { enabled: false } };
const KEPT = { cleanup: { delayOnSuccess: "1h" } };

let plane: ControlPlane;
let command: ContainerCommand;
let server: Server;

beforeAll(async () => {
  plane = await startCluster();
  const chart = await applyChart(plane, {
    values: { imagesController: { enabled: true }, image: { repository: "registry.test/keelson", tag: "1" } },
  });
  const { spec } = chart.find(({ kind, metadata }) => kind === "Deployment" && metadata.name.includes("images")).spec
    .template;
  command = await containerCommand(plane, "keelson", spec);
});
afterEach(async () => {
  await server?.daemon.stop();
  for (const kind of [
    JOBS,
    target("eraser.sh/v1", "ImageList"),
    target("v1", "Node"),
    PODS,
    inKeelson("PodTemplate"),
    inKeelson("ConfigMap"),
  ]) {
    await plane.api.call("DELETE", await plane.api.pathOf(kind, "list"), { gracePeriodSeconds: 0 });
  }
});
afterAll(() => plane?.stop());

async function serve(...args) {
  server = await serveKeelson(plane, {
    roles: "images",
    args: [...command.args.slice(1), "--leader-election-retry-period=400ms", ...args],
    env: command.env,
  });
}
/** Verdicts are not shared, since that calls the database's registry. */
const configure = ({ manager = {}, ...rest }) =>
  plane.api.apply({
    ...inKeelson("ConfigMap", "eraser-manager-config"),
    data: {
      "controller_manager_config.yaml": JSON.stringify({
        ...rest,
        manager: { ...manager, imageJob: { shareVerdicts: false, ...manager.imageJob } },
      }),
    },
  });
const exclude = (list) =>
  plane.api.apply({
    ...inKeelson("ConfigMap"),
    metadata: { name: "excluded", namespace: "keelson", labels: { "eraser.sh/exclude.list": "true" } },
    data: { "list.json": list },
  });
const addNodes = (labelsByName) =>
  Promise.all(
    Object.entries(labelsByName).map(([name, labels]) =>
      plane.api.create({ ...target("v1", "Node"), metadata: { name, labels } }),
    ),
  );
const numbered = (count) => Object.fromEntries(Array.from({ length: count }, (_, i) => [`node-${i}`, {}]));
const logged = (line) => waitUntil(`the log line "${line}"`, () => server.daemon.log().includes(line));

const jobIn = (phase, other) =>
  waitUntil(`a job that is ${phase}`, async () =>
    (await plane.api.list(JOBS)).find(
      ({ status, metadata }) => status?.phase === phase && metadata.name !== other?.metadata.name,
    ),
  );
const podsOf = (job, count) =>
  waitUntil(`${count} Pods`, async () => {
    const pods = await plane.api.list(PODS, { labelSelector: `keelson.dev/image-job=${job.metadata.name}` });
    return pods.length >= count && pods;
  });
const fileOf = async (job, name) =>
  JSON.parse((await plane.api.get(inKeelson("ConfigMap", job.metadata.name))).data[name]);
const messageOf = (job) => job.metadata.annotations["keelson.dev/message"];

function report(pod, phase, name, exitCode, message) {
  const containerStatuses = [
    { name, image: "", imageID: "", ready: false, restartCount: 0, state: { terminated: { exitCode, message } } },
  ];
  return plane.api.patch(pod, { status: { phase, containerStatuses } }, { subresource: "status" });
}
const succeed = (pods, summary = {}) =>
  Promise.all(pods.map((pod) => report(pod, "Succeeded", "remover", 0, JSON.stringify(summary))));

test("a run has a Pod on each node that is not skipped, as the configuration describes it", async () => {
  await addNodes({
    plain: {},
    filtered: { "eraser.sh/cleanup.filter": "" },
    gpu: { pool: "gpu" },
    windows: { "kubernetes.io/os": "windows" },
  });
  await plane.api.apply({ ...target("scheduling.k8s.io/v1", "PriorityClass", "chores"), value: 1 });
  await configure({
    manager: {
      pullSecrets: ["registry"],
      priorityClassName: "chores",
      additionalPodLabels: { team: "ops" },
      nodeFilter: { selectors: ["pool=gpu"] },
    },
    components: {
      remover: {
        image: { repo: "ghcr.io/eraser-dev/remover", tag: "v1.4.1" },
        request: { mem: "25Mi" },
        limit: { mem: "30Mi" },
      },
      scanner: { limit: { cpu: "2" }, volumes: [{ name: "certs", hostPath: { path: "/etc/pki" } }] },
    },
  });
  await serve();
  const job = await jobIn("Running");
  const [pod] = await podsOf(job, 1);
  expect(job.status).toMatchObject({ desired: 1, skipped: 3 });
  expect(pod).toMatchObject({
    metadata: { labels: { team: "ops", "eraser.sh/type": "collector" }, ownerReferences: [{ kind: "PodTemplate" }] },
    spec: {
      ...{
        nodeName: "plain",
        priorityClassName: "chores",
        imagePullSecrets: [{ name: "registry" }],
        tolerations: [{ operator: "Exists" }],
      },
      containers: [
        { name: "collector" },
        {
          name: "scanner",
          resources: { limits: { cpu: "2" } },
          volumeMounts: expect.arrayContaining([{ name: "certs", mountPath: "/etc/pki", readOnly: true }]),
        },
        {
          name: "remover",
          image: "registry.test/keelson:1",
          resources: { requests: { memory: "25Mi" }, limits: { memory: "128Mi" } },
        },
      ],
    },
  });
  expect(server.daemon.log()).toContain("raised from 30Mi to 128Mi");

  await succeed([pod]);
  await waitUntil("the job to be cleared", async () => (await plane.api.list(JOBS)).length === 0);
  expect([await plane.api.list(PODS), await plane.api.list(inKeelson("PodTemplate"))]).toEqual([[], []]);
});

test("a configuration reloads live, a bad one leaves the last good one, and `include` picks nodes", async () => {
  await addNodes({ a: { pool: "web" }, b: {} });
  await configure({ components: NO_COLLECTOR });
  await serve();
  await logged("loaded the image configuration");
  expect(await plane.api.list(JOBS)).toEqual([]);
  await configure({
    manager: { dryRun: true, nodeFilter: { type: "include", selectors: ["pool=web"] } },
    components: { scanner: { enabled: false } },
  });
  const first = await jobIn("Running");
  const pods = await podsOf(first, 1);
  expect(
    pods.map(({ spec }) => [
      spec.nodeName,
      spec.containers.map(({ args }) => args.filter((arg) => /dry|disabled/.test(arg))),
    ]),
  ).toEqual([["a", [["--scan-disabled"], ["--dry-run"]]]]);

  await configure({ manager: { nodeFilter: { type: "only" } } });
  await logged("the last good configuration stays");
  await plane.api.create({ ...imageList, spec: { images: ["*"] } });
  await succeed(pods);
  const second = await jobIn("Running", first);
  expect(second.status).toMatchObject({ desired: 1, skipped: 1 });
  expect(await fileOf(second, "images.json")).toEqual(["*"]);
});

test("each version of the ImageList runs once, never beside another run, and gets its counts", async () => {
  await addNodes({ a: {}, b: {}, c: { "eraser.sh/cleanup.filter": "" } });
  await configure({ manager: { imageJob: KEPT }, components: NO_COLLECTOR });
  await plane.api.create({ ...target("eraser.sh/v1", "ImageList", "other"), spec: { images: ["*"] } });
  await plane.api.create({ ...imageList, spec: { images: ["nginx"] } });
  await serve();
  const first = await jobIn("Running");
  const pods = await podsOf(first, 2);
  expect([await fileOf(first, "images.json"), pods[0].spec.containers.map(({ name }) => name)]).toEqual([
    ["nginx"],
    ["remover"],
  ]);
  await plane.api.patch(imageList, { spec: { images: ["redis"] } });
  await succeed([pods[0]]);
  await waitUntil("the count", async () => (await plane.api.get(first)).status.succeeded === 1);
  expect(await plane.api.list(JOBS)).toHaveLength(1);

  await report(pods[1], "Failed", "remover", 1, "no socket");
  const second = await jobIn("Running", first);
  expect((await plane.api.get(imageList)).status).toMatchObject({ success: 1, failed: 1, skipped: 1 });
  expect(messageOf(await jobIn("Failed"))).toContain("remover: no socket");
  expect(await fileOf(second, "images.json")).toEqual(["redis"]);
  await succeed(await podsOf(second, 2));
  await jobIn("Completed");
  await server.daemon.stop();
  await serve();
  await logged("only the ImageList named imagelist counts");
  expect(await plane.api.list(JOBS)).toHaveLength(2);
});

test("deleting the ImageList cancels its run", async () => {
  await configure({ components: NO_COLLECTOR });
  await addNodes(numbered(1));
  await plane.api.create({ ...imageList, spec: { images: ["*"] } });
  await serve();
  await podsOf(await jobIn("Running"), 1);
  await plane.api.delete(imageList);
  await waitUntil("the job to go", async () => (await plane.api.list(JOBS)).length === 0);
  expect((await plane.api.list(PODS)).filter(({ metadata }) => !metadata.deletionTimestamp)).toEqual([]);
});

test("a malformed exclusion list holds a run back, or stops it, and an edit reaches a run under way", async () => {
  await addNodes(numbered(1));
  await Promise.all([configure({}), exclude('{"excluded": "nginx"}')]);
  await serve();
  await logged("the exclusion list list.json is malformed");
  expect(await plane.api.list(JOBS)).toEqual([]);
  await exclude('{"excluded": ["nginx"]}');
  const job = await jobIn("Running");
  const [pod] = await podsOf(job, 1);
  expect(await fileOf(job, "exclusions.json")).toEqual({ excluded: ["nginx"] });
  await exclude('{"excluded": ["nginx", "redis"]}');
  await waitUntil("the new entry", async () => (await fileOf(job, "exclusions.json")).excluded.includes("redis"));
  await exclude("{");
  expect(messageOf(await jobIn("Failed"))).toContain("is malformed");
  expect([await fileOf(job, "exclusions.json"), (await plane.api.get(pod)).spec.activeDeadlineSeconds]).toEqual([
    { excluded: ["*"] },
    1,
  ]);
});

test("G20: with one of ten nodes stuck, the job completes at the deadline and the next is created", async () => {
  await addNodes(numbered(10));
  await configure({
    manager: { scheduling: { repeatInterval: "1s" }, imageJob: { ...KEPT, successRatio: 0.8, nodeDeadline: "8s" } },
  });
  await serve();
  const job = await jobIn("Running");
  const [stuck, ...others] = await podsOf(job, 10);
  await succeed(others);
  const done = await jobIn("Completed");
  expect(Date.now() - Date.parse(stuck.metadata.creationTimestamp)).toBeGreaterThanOrEqual(8000);
  expect(done.status).toMatchObject({ desired: 10, succeeded: 9, failed: 1 });
  expect(messageOf(done)).toContain(`${stuck.spec.nodeName}: the Pod did not start in time`);
  await jobIn("Running", job);
});

test("a custom scanner gets Eraser's arguments, and its death ends its Pod and fails the job", async () => {
  await addNodes(numbered(1));
  const scanner = { image: { repo: "registry.test/own-scanner", tag: "2" }, config: "anything: at all" };
  await configure({
    manager: { otlpEndpoint: "", profile: { enabled: true, port: await freePort() } },
    components: { scanner },
  });
  await serve();
  const [pod] = await podsOf(await jobIn("Running"), 1);
  const { image, args, env, volumeMounts } = pod.spec.containers[1];
  expect([image, ...args.slice(0, 2)]).toEqual([
    "registry.test/own-scanner:2",
    "--config=/config/controller_manager_config.yaml",
    "--enable-pprof=true",
  ]);
  expect(env.map(({ name }) => name)).toEqual(
    expect.arrayContaining(["ERASER_RUNTIME_NAME", "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_SERVICE_NAME"]),
  );
  expect(volumeMounts.map(({ mountPath }) => mountPath)).toEqual(
    expect.arrayContaining(["/run/cri/cri.sock", "/run/eraser.sh/shared-data", "/config"]),
  );
  expect((await fetch(`http://127.0.0.1:${args[2].split("=")[1]}/debug/pprof/profile?seconds=0.01`)).ok).toBe(true);

  await report(pod, "Running", "scanner", 2, "no licence");
  expect(messageOf(await jobIn("Failed"))).toContain("node-0: scanner: no licence");
  expect((await plane.api.get(pod)).spec.activeDeadlineSeconds).toBe(1);
});

test("a controller killed mid-run resumes it, clears a half-made job, and does not start over", async () => {
  await addNodes(numbered(12));
  await configure({});
  await serve("--image-pods-per-second=3");
  const job = await jobIn("Running");
  const early = await podsOf(job, 3);
  await server.daemon.stop("SIGKILL");
  expect((await plane.api.list(PODS)).length).toBeLessThan(12);
  await succeed(early);
  const halfMade = await plane.api.create({ ...JOBS, metadata: { name: "half-made", labels: job.metadata.labels } });
  const foreign = await plane.api.create({ ...JOBS, metadata: { name: "not-ours" } });
  await plane.api.delete(target("v1", "Node", "node-9"));

  await serve();
  const pods = await podsOf(job, 11);
  expect(new Set(pods.map(({ spec }) => spec.nodeName)).size).toBe(pods.length);
  await succeed(pods);
  await logged("11 succeeded, 0 failed, 1 skipped");
  await server.daemon.stop();
  await serve();
  await plane.api.create({ ...target("eraser.sh/v1", "ImageList", "marker"), spec: { images: [] } });
  await logged("only the ImageList named imagelist counts");
  expect([await plane.api.get(halfMade), await plane.api.list(JOBS)]).toEqual([undefined, [foreign]]);
});

test("Eraser's metrics, and the bytes reclaimed, go out over OTLP and on /metrics", async () => {
  const received = [];
  const collector = createServer(async (request, response) => {
    received.push([request.url, JSON.parse(await text(request))]);
    response.end("{}");
  });
  const port = await freePort();
  collector.listen(port, "127.0.0.1");
  onTestFinished(() => collector.close().closeAllConnections());
  await addNodes(numbered(2));
  await configure({ manager: { otlpEndpoint: `127.0.0.1:${port}` } });
  await serve();
  const [good, bad] = await podsOf(await jobIn("Running"), 2);
  await Promise.all([
    succeed([good], { removed: 3, bytes: 4000, vulnerable: 2 }),
    report(bad, "Failed", "remover", 1, "no"),
  ]);
  const [path, { resourceMetrics }] = await waitUntil("the push", () => received[0]);
  const values = resourceMetrics[0].scopeMetrics[0].metrics.map(({ name, sum, histogram }) => [
    name,
    sum?.dataPoints[0].asDouble ?? histogram.dataPoints[0].count,
  ]);
  expect([path, Object.fromEntries(values)]).toEqual([
    "/v1/metrics",
    {
      ...{
        imagejob_run_total: 1,
        imagejob_duration_run_seconds: 1,
        pods_completed_run_total: 1,
        pods_failed_run_total: 1,
      },
      ...{ images_removed_run_total: 3, images_reclaimed_bytes_run_total: 4000, vulnerable_images_run_total: 2 },
    },
  ]);
  expect(await server.metrics()).toContain(`images_removed_run_total{node_name="${good.spec.nodeName}"} 3`);
});
