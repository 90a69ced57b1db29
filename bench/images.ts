// Three image jobs over 1,000 Node objects: how many scans they cause, how fast Pods are created, and the controller's
// peak memory. The API server and the registry are real. A node is the agent's own scanning code over a made-up Trivy.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { createLog } from "../src/node-agent/log.ts";
import { ASSIGNMENT_VARIABLE, formatOutcome, parseAssignment } from "../src/node-agent/messages.ts";
import { parseScannerConfig } from "../src/node-agent/scanner-config.ts";
import { scanImages } from "../src/node-agent/scanning.ts";
import type { Scanner } from "../src/node-agent/trivy.ts";
import { forEachConcurrently } from "../src/support/concurrently.ts";
import { sleep } from "../src/support/timer.ts";
import { type JsonObject, objectsAt, stringAt } from "../src/values/json.ts";
import { nameOf } from "../src/values/objects.ts";
import { type Api, target } from "../test/support/api.ts";
import { runKeelson, serveKeelson, startCluster } from "../test/support/keelson.ts";
import { Registry } from "../test/support/registry.ts";
import { waitUntil } from "../test/support/wait.ts";

const NODES = 1000;
const IMAGES = 50;
const PODS_PER_SECOND = 50;
const WINDOW_SECONDS = 5;
const SCAN_MS = 100;
const MAX_SCANS = 250;
const MAX_MEGABYTES = 200;
const PATIENT = { timeoutMs: 1_800_000, intervalMs: 500 };

const sha256 = (text: string): string => createHash("sha256").update(text).digest("hex");
const CATALOGUE = Array.from({ length: IMAGES }, (_, i) => ({
  image_id: `sha256:${sha256(`image ${i}`)}`,
  names: [`registry.test/app-${i}:1`],
  digests: [],
}));
const VULNERABLE = new Set(CATALOGUE.filter((_, i) => i % 10 === 0).map(({ image_id }) => image_id));

/** Each node has its own three quarters or so of the images, and has them again at each run. */
function imagesOn(node: string): typeof CATALOGUE {
  return CATALOGUE.filter(({ image_id }) => sha256(node + image_id) < "c");
}

/** A real Node's status lists its images, and is most of its size. */
function nodeObject(index: number): JsonObject {
  const images = CATALOGUE.map(({ names, image_id }) => ({ names: [`${names[0]}@${image_id}`], sizeBytes: 1e8 }));
  const labels = Object.fromEntries(Array.from({ length: 20 }, (_, i) => [`example.com/label-${i}`, `value-${index}`]));
  return { ...target("v1", "Node"), metadata: { name: `node-${index}`, labels }, status: { images } };
}

interface Tally {
  pods: number;
  scans: number;
  downloads: number;
}

/** Gives the termination message of each container that has something to tell. */
async function simulate(pod: JsonObject, tally: Tally): Promise<Record<string, string>> {
  const variable = objectsAt(pod, "spec", "containers")
    .flatMap((container) => objectsAt(container, "env"))
    .find(({ name }) => name === ASSIGNMENT_VARIABLE);
  const assignment = parseAssignment(stringAt(variable, "value"));
  const held = imagesOn(stringAt(pod, "spec", "nodeName") ?? "");
  tally.pods++;
  if (assignment.isSurvey)
    return { remover: formatOutcome({}, { candidates: held.map(({ image_id }) => image_id) }).message };
  const scanner: Scanner = {
    prepare: async () => void tally.downloads++,
    async scan({ image_id }) {
      tally.scans++;
      await sleep(SCAN_MS);
      return { vulnerabilities: VULNERABLE.has(image_id) ? ["CVE-2099-0001 (CRITICAL)"] : [], isEndOfLife: false };
    },
  };
  const { toRemove, verdicts, vulnerable } = await scanImages(scanner, held, {
    config: parseScannerConfig(""),
    controls: async () => [],
    assignment,
    log: createLog("error"),
    signal: new AbortController().signal,
  });
  const images = toRemove.map(({ image_id, names: [name = ""], cause = "" }) => ({
    ...{ name, cause, id: image_id.slice(7, 19), bytes: 1e8 },
    outcome: "removed" as const,
  }));
  return {
    scanner: formatOutcome({ vulnerable, scanned: verdicts.size }, { verdicts }).message,
    remover: formatOutcome({ removed: images.length }, { images }).message,
  };
}

/** Stands in for the kubelets until `isOver`. */
async function runPods(api: Api, isOver: () => boolean): Promise<Tally> {
  const tally = { pods: 0, scans: 0, downloads: 0 };
  const started = new Map<string, Promise<unknown>>();
  const finish = async (pod: JsonObject): Promise<unknown> => {
    const containerStatuses = Object.entries(await simulate(pod, tally)).map(([name, message]) => ({
      ...{ name, image: "", imageID: "", ready: false, restartCount: 0 },
      state: { terminated: { exitCode: 0, message } },
    }));
    return api.patch(pod, { status: { phase: "Succeeded", containerStatuses } }, { subresource: "status" });
  };
  const step = async (): Promise<boolean> => {
    for (const pod of await api.list(target("v1", "Pod", "", "keelson"), { fieldSelector: "status.phase=Pending" }))
      if (!started.has(nameOf(pod))) started.set(nameOf(pod), finish(pod));
    return isOver();
  };
  await waitUntil("the job to end", step, PATIENT);
  await Promise.all(started.values());
  return tally;
}

export async function run(): Promise<void> {
  const plane = await startCluster({ audit: true });
  const { api } = plane;
  try {
    const registry = await Registry.start(plane);
    await registry.image("trivy-db", "2", "first");
    await forEachConcurrently(Array(NODES).keys(), 8, (index) => api.create(nodeObject(index)));
    const config = { components: { scanner: { config: `dbRepo: ${registry.host}/trivy-db` } } };
    const data = { "controller_manager_config.yaml": JSON.stringify(config) };
    await api.create({ ...target("v1", "ConfigMap", "eraser-manager-config", "keelson"), data });
    const { daemon } = await serveKeelson(plane, {
      roles: "images",
      args: [`--image-pods-per-second=${PODS_PER_SECOND}`],
    });
    const runs = [
      { title: "a first database", maxScans: MAX_SCANS },
      { title: "the same database", maxScans: 0 },
      { title: "a new database", maxScans: MAX_SCANS },
    ];
    let holds = true;
    for (const [index, { title, maxScans }] of runs.entries()) {
      if (index === 2) await registry.image("trivy-db", "2", "second");
      // With its last run forgotten, one is due.
      if (index > 0) await api.delete(target("v1", "ConfigMap", "keelson-images-state", "keelson"));
      const startMs = Date.now();
      const { pods, scans, downloads } = await runPods(
        api,
        () => daemon.log().split("an image job ended").length > index + 1,
      );
      const seconds = ((Date.now() - startMs) / 1000).toFixed(0);
      console.log(`${title}: ${scans} scans (at most ${maxScans}), ${downloads} downloads, ${pods} Pods, ${seconds} s`);
      holds &&= scans <= maxScans && (maxScans > 0 || downloads === 0);
      await waitUntil(
        "the job to go",
        async () => (await api.list(target("eraser.sh/v1", "ImageJob"))).length === 0,
        PATIENT,
      );
    }
    const megabytes =
      (Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${daemon.pid}/status`, "utf8"))?.[1]) * 1024) / 1e6;

    const history = JSON.parse((await runKeelson(plane, ["node", "history", "-o", "json"])).stdout) as JsonObject;
    const removed = objectsAt(history, "runs").map(
      (each) => objectsAt(each, "nodes").flatMap((node) => objectsAt(node, "images")).length,
    );
    const due = Array.from({ length: NODES }, (_, index) => imagesOn(`node-${index}`))
      .flat()
      .filter(({ image_id }) => VULNERABLE.has(image_id)).length;
    console.log(`removals on record: ${removed.join(", ")}; each run should have ${due}`);
    const times = plane
      .auditEvents()
      .flatMap(({ verb, objectRef, requestReceivedTimestamp }) =>
        verb === "create" && objectRef?.resource === "pods" ? [Date.parse(requestReceivedTimestamp)] : [],
      );
    const busiest = Math.max(
      ...times.map((from) => times.filter((at) => at >= from && at < from + WINDOW_SECONDS * 1000).length),
    );
    console.log(`at most ${busiest} Pods in any ${WINDOW_SECONDS} s, with --image-pods-per-second=${PODS_PER_SECOND}`);
    console.log(`peak memory ${megabytes.toFixed(0)} MB; the target is under ${MAX_MEGABYTES} MB`);
    holds &&= removed.length === runs.length && removed.every((count) => count === due);
    if (!holds || busiest > PODS_PER_SECOND * (WINDOW_SECONDS + 1) || !(megabytes < MAX_MEGABYTES))
      process.exitCode = 1;
  } finally {
    await plane.stop();
  }
}
