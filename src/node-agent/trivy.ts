import { execFile } from "node:child_process";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { messageOf } from "../values/errors.ts";
import { type JsonObject, stringAt } from "../values/json.ts";
import { parseJson } from "../values/json-text.ts";
import { socketPath } from "./grpc.ts";
import type { ListedImage } from "./handoff.ts";
import { canonicalName } from "./image.ts";
import type { Log } from "./log.ts";
import { ARCHITECTURE, type ImageExport, OciLayout } from "./oci-layout.ts";
import type { ScannerConfig } from "./scanner-config.ts";
import { Settings } from "./settings.ts";

export interface ScanResult {
  /** Each as `CVE-2024-1234 (HIGH)`, the most severe first. */
  readonly vulnerabilities: readonly string[];
  readonly isEndOfLife: boolean;
}

export interface Scanner {
  /** Rejects unless it is able to find vulnerabilities. */
  prepare(signal: AbortSignal): Promise<void>;
  /** Rejects for an image that it cannot scan. */
  scan(image: ListedImage, signal: AbortSignal): Promise<ScanResult>;
}

/** A scan failed for want of something that the scanner needs, which says nothing about the image. */
export class NotTheImage extends Error {}

/** What Trivy has to work with on a node. */
export interface Surroundings {
  readonly runtimeName: string;
  readonly socket: string;
  /** For an image that Trivy cannot get from the runtime. */
  readonly exportImage?: ImageExport;
  /** Where an image was pulled from, each as `repository@sha256:...`. */
  readonly originsOf: (id: string) => Promise<readonly string[]>;
  /** The `auths` of a Docker configuration. */
  readonly logins: JsonObject;
  /** The controller's choice, by digest, or empty. */
  readonly database: string;
  readonly log: Log;
}

/** Trivy's report lists what it found, and can be large. */
const MAX_REPORT_BYTES = 256 * 1024 * 1024;
const REPORT_SCHEMA_VERSION = "2";
const MAX_CAUSE_LENGTH = 600;
const SEVERITIES = ["UNKNOWN", "LOW", "MEDIUM", "HIGH", "CRITICAL"];

function listFlag(name: string, values: readonly string[]): string[] {
  return values.length > 0 ? [`--${name}=${values.join(",")}`] : [];
}

function causeIn(stderr: string): string {
  const fatal = /(?:\bFATAL\s+(?:Fatal error)?|^(?=panic:))([\s\S]*)/m.exec(stderr)?.[1];
  return (fatal ?? stderr).replace(/\s+/g, " ").trim().slice(0, MAX_CAUSE_LENGTH);
}

/** Throws for a report of another shape, which would otherwise read as "nothing found", or of an image other than `id`. */
export function parseTrivyReport(text: string, id?: string): ScanResult {
  try {
    const report = new Settings(parseJson(text));
    const version = report.text("SchemaVersion", "none");
    if (version !== REPORT_SCHEMA_VERSION)
      throw new Error(`expected SchemaVersion ${REPORT_SCHEMA_VERSION}, found ${version}`);
    const scanned = report.text("Metadata.ImageID");
    if (id && canonicalName(scanned) !== canonicalName(id)) throw new Error(`it is of another image, ${scanned}`);
    const found = report
      .objects("Results")
      .flatMap((result) => new Settings(result, "Results.").objects("Vulnerabilities"))
      .map((each) => ({ name: stringAt(each, "VulnerabilityID") ?? "", severity: stringAt(each, "Severity") ?? "" }))
      .sort((a, b) => SEVERITIES.indexOf(b.severity) - SEVERITIES.indexOf(a.severity) || (a.name < b.name ? 1 : -1));
    return {
      vulnerabilities: [...new Set(found.map(({ name, severity }) => `${name} (${severity})`))],
      isEndOfLife: report.flag("Metadata.OS.EOSL", false),
    };
  } catch (error) {
    throw new Error(`cannot read Trivy's report: ${messageOf(error).slice(0, MAX_CAUSE_LENGTH)}`);
  }
}

/** Runs the `trivy` on PATH. It reads an image from the node if it can, and else by digest from its registry. */
export class Trivy implements Scanner {
  /** Whether it scans with the very database that the controller chose. */
  hasAssignedDatabase = false;
  private readonly socket: string;
  private dockerConfig?: string;

  constructor(
    private readonly config: ScannerConfig,
    private readonly node: Surroundings,
  ) {
    this.socket = socketPath(node.socket);
  }

  async prepare(signal: AbortSignal): Promise<void> {
    const { dbRepo, cacheDir } = this.config;
    const { database, logins, log } = this.node;
    if (Object.keys(logins).length > 0) {
      this.dockerConfig = mkdtempSync(join(tmpdir(), "keelson-"));
      writeFileSync(join(this.dockerConfig, "config.json"), JSON.stringify({ auths: logins }));
    }
    const download = (from: string): Promise<string | undefined> =>
      this.run(["image", "--download-db-only", ...(from ? [`--db-repository=${from}`] : [])], signal).then(
        () => undefined,
        messageOf,
      );
    // Trivy keeps a database that it finds fresh enough, whichever it is asked for.
    if (database && !existsSync(join(cacheDir, "db/trivy.db"))) {
      const problem = await download(database);
      this.hasAssignedDatabase = problem === undefined;
      if (problem) log.warn(`this node's verdicts are not shared, since it cannot get ${database}: ${problem}`);
    }
    const updateProblem = this.hasAssignedDatabase ? undefined : await download(dbRepo);
    // Scanning an empty folder opens the database, and so shows that it is there and sound.
    const empty = mkdtempSync(join(tmpdir(), "keelson-"));
    try {
      await this.run(
        ["rootfs", "--scanners=vuln", "--skip-db-update", "--cache-backend=memory", "--format=json", empty],
        signal,
      );
    } catch (error) {
      throw new Error(`the scanner cannot run: ${updateProblem ?? messageOf(error)}`);
    } finally {
      rmSync(empty, { recursive: true });
    }
    if (updateProblem)
      log.warn(`scanning with the database that is cached, since it could not be updated: ${updateProblem}`);
  }

  async scan(image: ListedImage, signal: AbortSignal): Promise<ScanResult> {
    const problems = new Map<string, string>();
    for await (const [source, attempt] of this.attempts(image, signal)) {
      try {
        return await attempt();
      } catch (error) {
        const problem = messageOf(error);
        if (/\bJava DB\b/.test(problem)) throw new NotTheImage(`the Java database is missing: ${problem}`);
        this.node.log.debug(`${image.image_id} cannot be read from ${source}: ${problem}`);
        if (!problems.has(source)) problems.set(source, problem);
        if (signal.aborted) break;
      }
    }
    // The last resort's cause leads, since a long message is cut.
    const causes = [...problems].reverse().map(([source, problem]) => `from ${source}: ${problem}`);
    const cause = causes.join("; ");
    throw /no space left on device/i.test(cause) ? new NotTheImage(cause) : new Error(cause);
  }

  close(): void {
    if (this.dockerConfig) rmSync(this.dockerConfig, { recursive: true });
  }

  /** The ways to read an image, the cheapest first. */
  private async *attempts(
    { image_id: id, digests, names }: ListedImage,
    signal: AbortSignal,
  ): AsyncGenerator<[source: string, attempt: () => Promise<ScanResult>]> {
    const { runtimeName, exportImage, originsOf } = this.node;
    const byName = (flags: readonly string[], reference: string) => async (): Promise<ScanResult> =>
      parseTrivyReport(await this.run([...this.scanFlags(), ...flags, "--", reference], signal), id);
    const source =
      runtimeName === "dockershim"
        ? ["--image-src=docker", `--docker-host=unix://${this.socket}`]
        : ["--image-src=containerd"];
    // By content first: a tag may have moved to another image since it was listed.
    const references = runtimeName === "crio" ? [] : [...digests, ...names, id];
    for (const reference of references.slice(0, 1)) yield ["the runtime", byName(source, reference)];
    if (exportImage) yield ["the node's files", () => this.scanExport(exportImage, id, signal)];
    for (const reference of references.slice(1)) yield ["the runtime", byName(source, reference)];
    for (const origin of await originsOf(id))
      yield ["its registry", byName(["--image-src=remote", `--platform=linux/${ARCHITECTURE}`], origin)];
  }

  private async scanExport(exportImage: ImageExport, id: string, signal: AbortSignal): Promise<ScanResult> {
    const folder = mkdtempSync(join(tmpdir(), "keelson-"));
    try {
      const layout = new OciLayout(folder);
      await exportImage(id, layout, signal);
      layout.finish();
      return parseTrivyReport(await this.run([...this.scanFlags(), `--input=${folder}`], signal));
    } finally {
      rmSync(folder, { recursive: true });
    }
  }

  private scanFlags(): string[] {
    const { types, securityChecks, severities, ignoredStatuses, ignoreUnfixed, perImageMs, javaDbRepo } = this.config;
    return [
      ...["image", "--format=json", "--skip-db-update", "--cache-backend=memory", `--timeout=${perImageMs}ms`],
      ...(javaDbRepo ? [`--java-db-repository=${javaDbRepo}`] : []),
      ...listFlag("scanners", securityChecks),
      ...listFlag("pkg-types", types),
      ...listFlag("severity", severities),
      // Trivy heeds only one of the two, and `--ignore-unfixed` covers every status but one.
      ...(ignoreUnfixed && !ignoredStatuses.includes("fixed")
        ? ["--ignore-unfixed"]
        : listFlag("ignore-status", ignoredStatuses)),
    ];
  }

  private run(args: readonly string[], signal: AbortSignal): Promise<string> {
    const env = {
      TRIVY_DISABLE_TELEMETRY: "true",
      TRIVY_SKIP_VERSION_CHECK: "true",
      ...process.env,
      ...(this.dockerConfig && { DOCKER_CONFIG: this.dockerConfig }),
      CONTAINERD_ADDRESS: this.socket,
      CONTAINERD_NAMESPACE: "k8s.io",
    };
    this.node.log.debug(`trivy ${args.join(" ")}`);
    const options = { env, signal, maxBuffer: MAX_REPORT_BYTES, killSignal: "SIGKILL" } as const;
    return new Promise((succeed, fail) => {
      execFile(
        "trivy",
        ["--quiet", `--cache-dir=${this.config.cacheDir}`, ...args],
        options,
        (error, stdout, stderr) => {
          if (!error) succeed(stdout);
          else if (error.code === "ENOENT") fail(new Error("trivy is not on PATH"));
          else
            fail(
              new Error(
                signal.aborted
                  ? "trivy ran out of time"
                  : causeIn(stderr) || `trivy ended with ${error.signal ?? error.code}`,
              ),
            );
        },
      );
    });
  }
}
