import { posix } from "node:path";
import { ERASER } from "../../names.ts";
import { LOG_LEVELS, type LogLevel, type NodeStage } from "../../node-agent/protocol.ts";
import { parseScannerConfig } from "../../node-agent/scanner-config.ts";
import { Settings } from "../../node-agent/settings.ts";
import { messageOf } from "../../values/errors.ts";
import { parseImageReference } from "../../values/image-reference.ts";
import { type JsonObject, stringAt } from "../../values/json.ts";
import { compileLabelSelector, parseLabelSelector } from "../../values/label-selector.ts";
import { parseQuantity, quantityToNumber } from "../../values/quantity.ts";
import { parseSchedule, type Schedule } from "../../values/schedule.ts";

export interface ScannerSettings {
  /** Absent for Keelson's own scanner. */
  readonly customImage?: string;
  /** Of Keelson's own scanner. */
  readonly config: string;
  readonly cacheDir: string;
  readonly volumes: readonly JsonObject[];
  /** Not for a custom scanner, nor where each node has a database of its own. */
  readonly sharesVerdicts: boolean;
}

/** An EraserConfig, with its defaults filled in. */
export interface ImagesConfig {
  readonly runtime: { readonly name: string; readonly socket: string; readonly storage: string };
  readonly logLevel: LogLevel;
  readonly otlpEndpoint: string;
  /** Absent when the collector is disabled. */
  readonly schedule?: { readonly intervalMs: number; readonly cron?: Schedule; readonly beginImmediately: boolean };
  readonly profilePort?: number;
  readonly successRatio: number;
  readonly nodeDeadlineMs: { readonly scanning: number; readonly other: number };
  readonly delayOnSuccessMs: number;
  readonly delayOnFailureMs: number;
  readonly dryRun: boolean;
  /** Each of these three is off at 0. */
  readonly maxConcurrentNodes: number;
  readonly retryDelayMs: number;
  readonly minimumAgeMs: number;
  readonly historyLimit: number;
  readonly pullSecrets: readonly string[];
  readonly priorityClassName: string;
  readonly podLabels: JsonObject;
  isEligible(nodeLabels: JsonObject | undefined): boolean;
  readonly resources: Readonly<Record<NodeStage, JsonObject>>;
  readonly scanner?: ScannerSettings;
  /** What Keelson put in place of something that it cannot use. */
  readonly warnings: readonly string[];
}

export const DEFAULT_HISTORY_LIMIT = 10;

const HOUR_MS = 3_600_000;
const SOCKETS = {
  containerd: "/run/containerd/containerd.sock",
  crio: "/run/crio/crio.sock",
  dockershim: "/run/cri-dockerd.sock",
};
/** Node.js with a gRPC client. The scanner's limit covers Trivy too. */
const LEAST_MEMORY = { collector: "128Mi", scanner: "256Mi", remover: "128Mi" };
const DEFAULT_RESOURCES = {
  collector: { request: { cpu: "7m", mem: "64Mi" }, limit: { cpu: "0", mem: "500Mi" } },
  scanner: { request: { cpu: "1000m", mem: "500Mi" }, limit: { cpu: "0", mem: "2Gi" } },
  remover: { request: { cpu: "0", mem: "64Mi" }, limit: { cpu: "0", mem: "128Mi" } },
};
/** Eraser's scanner under any registry, Keelson's own image, and the placeholder in Eraser's sources. */
const STOCK_SCANNER = /(?:^|\/)(?:eraser-trivy-scanner|keelson|SCANNER_REPO)$/;

function readResources(component: Settings, stage: NodeStage, isOurs: boolean, warnings: string[]): JsonObject {
  const sizeOf = (path: string, text: string): number => {
    const quantity = parseQuantity(text);
    return quantity && quantity.nanos >= 0
      ? quantityToNumber(quantity)
      : component.refuse(path, `"${text}" is not a quantity`);
  };
  const resources = { requests: {} as Record<string, string>, limits: {} as Record<string, string> };
  for (const [key, name] of [
    ["cpu", "cpu"],
    ["mem", "memory"],
  ] as const) {
    const read = (side: "request" | "limit"): [string, number] => {
      const text = component.section(side).only("cpu mem").text(key, DEFAULT_RESOURCES[stage][side][key]);
      return [text, sizeOf(`${side}.${key}`, text)];
    };
    const [request, requested] = read("request");
    let [limit, limited] = read("limit");
    if (isOurs && key === "mem" && limited > 0 && limited < sizeOf(key, LEAST_MEMORY[stage])) {
      warnings.push(
        `the ${stage}'s memory limit is raised from ${limit} to ${LEAST_MEMORY[stage]}, the least that it runs in`,
      );
      [limit, limited] = [LEAST_MEMORY[stage], sizeOf(key, LEAST_MEMORY[stage])];
    }
    // Zero means none, and a request above its limit would be refused.
    if (limited > 0) resources.limits[name] = limit;
    if (requested > 0) resources.requests[name] = limited > 0 && requested > limited ? limit : request;
  }
  return resources;
}

function readCustomImage(scanner: Settings): string | undefined {
  // After a typo here, Trivy would judge the images in place of the user's scanner.
  const written = scanner.section("image").only("repo tag");
  const [repo, tag] = [written.text("repo"), written.text("tag")];
  if (!repo || STOCK_SCANNER.test(repo)) return undefined;
  const image = !tag ? repo : `${repo}${tag.startsWith("sha256:") ? "@" : ":"}${tag}`;
  return parseImageReference(image) ? image : scanner.refuse("image", `"${image}" is not an image reference`);
}

/** Whether a host volume is mounted at or above a path. */
export function isUnderVolume(path: string, volumes: readonly JsonObject[]): boolean {
  return volumes.some((volume) =>
    `${path}/`.startsWith(stringAt(volume, "hostPath", "path")?.replace(/\/?$/, "/") ?? ""),
  );
}

function readScanner(scanner: Settings, mayShare: boolean): ScannerSettings & { readonly totalMs: number } {
  const customImage = readCustomImage(scanner);
  // A custom scanner reads its own settings, which may have any shape.
  const config = customImage ? "" : scanner.text("config");
  const volumes = scanner.objects("volumes");
  if (!volumes.every((volume) => stringAt(volume, "name") && stringAt(volume, "hostPath", "path")?.startsWith("/"))) {
    scanner.refuse("volumes", "each needs a name and an absolute hostPath.path");
  }
  try {
    const { cacheDir, totalMs } = parseScannerConfig(config);
    const sharesVerdicts = mayShare && !customImage && !isUnderVolume(posix.resolve(cacheDir, "db"), volumes);
    return { customImage, config, volumes, cacheDir: posix.resolve(cacheDir), totalMs, sharesVerdicts };
  } catch (error) {
    return scanner.refuse("config", messageOf(error));
  }
}

function readNodeFilter(filter: Settings): ImagesConfig["isEligible"] {
  const includes = filter.choice("type", ["exclude", "include"]) === "include";
  const tests = [...filter.texts("selectors").filter(Boolean), ERASER.nodeFilterLabel].map((text) => {
    try {
      return compileLabelSelector(parseLabelSelector(text));
    } catch (error) {
      return filter.refuse("selectors", messageOf(error));
    }
  });
  return (labels) => labels?.["kubernetes.io/os"] !== "windows" && tests.some((test) => test(labels)) === includes;
}

function readRuntime(manager: Settings): ImagesConfig["runtime"] {
  // Before v1alpha3 the runtime was only a name.
  const written = manager.at("runtime");
  const runtime = (
    typeof written === "string" ? new Settings({ name: written }, "manager.runtime.") : manager.section("runtime")
  ).only("name address storage");
  const name = runtime.choice("name", ["containerd", "crio", "dockershim"]);
  const socket = runtime.text("address").replace(/^unix:\/\//, "") || SOCKETS[name];
  const storage = runtime.text("storage") || "/var/lib/containers/storage";
  if (!storage.startsWith("/")) runtime.refuse("storage", "expected an absolute path");
  if (!socket.startsWith("/")) runtime.refuse("address", "expected unix:///path/to/socket");
  return { name, socket, storage };
}

function readCron(scheduling: Settings): Schedule | undefined {
  const [text, zone] = [scheduling.text("cron").trim(), scheduling.text("timeZone").trim()];
  if (!text) return zone ? scheduling.refuse("timeZone", "it needs a cron schedule") : undefined;
  if (text.includes("@every")) scheduling.refuse("cron", "for an interval, use repeatInterval");
  if (zone && text.includes("TZ=")) scheduling.refuse("timeZone", "the cron schedule already names a time zone");
  const parse = (key: string, written: string, problem?: string): Schedule => {
    try {
      return parseSchedule(written);
    } catch (error) {
      return scheduling.refuse(key, problem ?? messageOf(error));
    }
  };
  if (parse("cron", text).next(Date.now()) === undefined) scheduling.refuse("cron", "that date never comes");
  return parse(
    "timeZone",
    zone ? `CRON_TZ=${zone} ${text}` : text,
    `expected a name such as Europe/Berlin, found "${zone}"`,
  );
}

/** Eraser takes zap's levels. Any other word was once passed over, so it is no reason to refuse the whole. */
function readLogLevel(manager: Settings, warnings: string[]): LogLevel {
  const written = String(manager.at("logLevel") || "info").toLowerCase();
  const level = LOG_LEVELS.find((each) => each === written.replace(/^(?:d?panic|fatal)$/, "error").replace(/ing$/, ""));
  if (!level) warnings.push(`manager.logLevel is none of ${LOG_LEVELS.join(", ")}, so info is used`);
  return level ?? "info";
}

/** Throws an Error that names the field at fault. */
export function parseImagesConfig(text: string): ImagesConfig {
  const root = Settings.fromYaml(text).only(
    "apiVersion kind metadata manager components health metrics webhook leaderElection",
  );
  root.choice("kind", ["EraserConfig"]);
  const version = root.choice("apiVersion", ["eraser.sh/v1alpha3", "eraser.sh/v1alpha2", "eraser.sh/v1alpha1"]);
  const manager = root.section("manager");
  manager.only(
    "runtime otlpEndpoint logLevel scheduling profile imageJob pullSecrets priorityClassName additionalPodLabels nodeFilter dryRun minimumImageAge extraScannerVolumes extraScannerVolumeMounts",
  );
  // Eraser's documentation shows these two, empty.
  for (const key of ["extraScannerVolumes", "extraScannerVolumeMounts"]) {
    if (manager.objects(key).length > 0) manager.refuse(key, "use components.scanner.volumes");
  }
  const scheduling = manager.section("scheduling").only("repeatInterval beginImmediately cron timeZone");
  const job = manager
    .section("imageJob")
    .only("successRatio cleanup nodeDeadline maxConcurrentNodes retryDelay shareVerdicts historyLimit");
  const cleanup = job.section("cleanup").only("delayOnSuccess delayOnFailure");
  // In v1alpha1 the remover was called the eraser.
  const components = root
    .section("components")
    .only(`collector scanner remover${version === "eraser.sh/v1alpha1" ? " eraser" : ""}`);
  const component = (stage: NodeStage): Settings =>
    components
      .section(stage === "remover" && components.at("eraser") ? "eraser" : stage)
      .only("enabled image request limit config volumes windows");
  if (components.at("eraser") && components.at("remover"))
    components.refuse("remover", "components.eraser already sets it");
  if (!component("remover").flag("enabled", true))
    component("remover").refuse("enabled", "to remove nothing, set manager.dryRun");
  const profile = manager.section("profile").only("enabled port");
  const mayShare = job.flag("shareVerdicts", true);
  const scanner = component("scanner").flag("enabled", true) ? readScanner(component("scanner"), mayShare) : undefined;

  const warnings: string[] = [];
  const resourcesOf = (stage: NodeStage): JsonObject => {
    const isOurs = stage !== "scanner" || (scanner !== undefined && !scanner.customImage);
    const repo = component(stage).text("image.repo");
    if (isOurs && repo && !/(?:^|\/)keelson$/.test(repo))
      warnings.push(`the ${stage} runs Keelson's image in place of ${repo}`);
    return readResources(component(stage), stage, isOurs, warnings);
  };
  const cron = readCron(scheduling);
  const schedule = {
    cron,
    intervalMs: scheduling.durationMs("repeatInterval", 24 * HOUR_MS, 1000),
    // Whoever names the hour wants no run at another.
    beginImmediately: scheduling.flag("beginImmediately", !cron),
  };
  return {
    runtime: readRuntime(manager),
    logLevel: readLogLevel(manager, warnings),
    otlpEndpoint: manager.text("otlpEndpoint"),
    schedule: component("collector").flag("enabled", true) ? schedule : undefined,
    profilePort: profile.flag("enabled", false) ? profile.number("port", 6060, 1, 65_533) : undefined,
    successRatio: job.number("successRatio", 1, 0, 1),
    nodeDeadlineMs: {
      scanning: job.durationMs("nodeDeadline", (scanner?.totalMs ?? 0) + HOUR_MS / 2, 1000),
      other: job.durationMs("nodeDeadline", HOUR_MS, 1000),
    },
    delayOnSuccessMs: cleanup.durationMs("delayOnSuccess", 0),
    delayOnFailureMs: cleanup.durationMs("delayOnFailure", 24 * HOUR_MS),
    dryRun: manager.flag("dryRun", false),
    maxConcurrentNodes: job.wholeNumber("maxConcurrentNodes", 0, 1_000_000),
    retryDelayMs: job.durationMs("retryDelay", HOUR_MS / 6),
    minimumAgeMs: manager.durationMs("minimumImageAge", 0),
    historyLimit: job.wholeNumber("historyLimit", DEFAULT_HISTORY_LIMIT, 100),
    pullSecrets: manager.texts("pullSecrets"),
    priorityClassName: manager.text("priorityClassName"),
    podLabels: manager.textMap("additionalPodLabels"),
    isEligible: readNodeFilter(manager.section("nodeFilter").only("type selectors")),
    resources: {
      collector: resourcesOf("collector"),
      scanner: resourcesOf("scanner"),
      remover: resourcesOf("remover"),
    },
    scanner,
    warnings,
  };
}
