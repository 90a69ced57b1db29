import { messageOf } from "../values/errors.ts";
import { counted, formatBytes } from "../values/plain-text.ts";
import { snapshotExport } from "./containerd-snapshot.ts";
import type { ContainerRuntime, ImageReader } from "./cri.ts";
import { storageExport } from "./crio-storage.ts";
import { FirstSeen } from "./first-seen.ts";
import { type Handoff, type ListedImage, listed } from "./handoff.ts";
import { aliasesOf, canonicalName, displayName, type Image } from "./image.ts";
import type { Log } from "./log.ts";
import type { Assignment, Details, ImageEntry } from "./messages.ts";
import { type NodeOptions, readExclusions, readInput, readWanted } from "./options.ts";
import { planRemoval } from "./plan.ts";
import { RUNTIME_VARIABLE, STATE_FOLDER, type StageSummary } from "./protocol.ts";
import { loginsIn } from "./pull-secrets.ts";
import { type Removal, removeImages } from "./removal.ts";
import { parseScannerConfig } from "./scanner-config.ts";
import { scanImages } from "./scanning.ts";
import { Trivy } from "./trivy.ts";

export interface Work {
  readonly options: NodeOptions;
  readonly assignment: Assignment;
  readonly log: Log;
}

export interface StageOutcome {
  readonly summary: StageSummary;
  readonly details?: Details;
  /** Why the stage has failed, though it has details to tell. */
  readonly failure?: string;
}

function entryOf(image: Image, outcome: ImageEntry["outcome"], cause: string): ImageEntry {
  const id = image.id.replace("sha256:", "").slice(0, 12);
  return { name: displayName(image), id, bytes: image.bytes, outcome, cause };
}

interface Ages {
  isTooNew(image: Image): boolean;
  forget(image: Image): void;
}

async function agesOn(
  runtime: ImageReader,
  { minimumAge = 0, stateFolder = STATE_FOLDER }: NodeOptions,
): Promise<Ages> {
  const nowMs = Date.now();
  const seen = minimumAge > 0 ? new FirstSeen(stateFolder, await runtime.images(), nowMs) : undefined;
  return {
    isTooNew: (image) => seen !== undefined && seen.ageMs(image, nowMs) < minimumAge,
    forget: (image) => seen?.forget(image),
  };
}

export async function collect(runtime: ImageReader, handoff: Handoff, { options, log }: Work): Promise<StageOutcome> {
  const { isTooNew } = await agesOn(runtime, options);
  const decisions = planRemoval(await runtime.images(), ["*"], await runtime.usage(), readExclusions(options));
  for (const { image, reason } of decisions) log.debug(`${displayName(image)}: ${reason}`);
  const unused = decisions.filter(({ remove, image }) => remove && !isTooNew(image)).map(({ image }) => listed(image));
  log.info(`${unused.length} of ${counted(decisions.length, "image")} are unused and unprotected`);
  if (!options.scanDisabled) await handoff.send("collectScan", unused);
  else
    await handoff.send(
      "scanErase",
      unused.map((image) => ({ ...image, cause: "unused" })),
    );
  return { summary: {} };
}

export async function scan(runtime: ImageReader, handoff: Handoff, work: Work): Promise<StageOutcome> {
  const { options, assignment, log } = work;
  const config = options.scannerConfig ? readInput(options.scannerConfig, parseScannerConfig) : parseScannerConfig("");
  const images = await handoff.receive("collectScan");
  const held = new Map((await runtime.images()).map((image) => [image.id, image]));
  const controls = async (): Promise<ListedImage[]> => {
    const others = (await runtime.images()).filter(({ id }) => !images.some(({ image_id }) => image_id === id));
    return others.sort((a, b) => a.bytes - b.bytes).map(listed);
  };
  const runtimeName = process.env[RUNTIME_VARIABLE] ?? "containerd";
  const trivy = new Trivy(config, {
    runtimeName,
    socket: options.criSocket,
    exportImage:
      runtimeName === "crio"
        ? storageExport(() => runtime.imagesFolder())
        : runtimeName === "containerd"
          ? snapshotExport(options.criSocket, config.perImageMs)
          : undefined,
    originsOf: async (id) => (await runtime.image(id))?.digests ?? [],
    logins: options.pullSecretsFolder ? loginsIn(options.pullSecretsFolder, log.warn) : {},
    database: assignment.database,
    log,
  });
  const { toRemove, vulnerable, verdicts, unscanned } = await scanImages(trivy, images, {
    config,
    controls,
    assignment,
    log,
    signal: handoff.signal,
  }).finally(() => trivy.close());
  await handoff.send("scanErase", toRemove);
  const entries = [...unscanned].flatMap(([id, cause]) => {
    const image = held.get(id);
    return image ? [entryOf(image, "not scanned", cause)] : [];
  });
  return {
    summary: { vulnerable, scanned: verdicts.size },
    details: { images: entries, verdicts: trivy.hasAssignedDatabase ? verdicts : undefined },
  };
}

export async function remove(
  runtime: ContainerRuntime,
  handoff: Handoff | undefined,
  { options, assignment, log }: Work,
): Promise<StageOutcome> {
  const named = readWanted(options);
  // A scanner's list names images by id alone. In it, `*` is no wildcard.
  const received = ((await handoff?.receive("scanErase")) ?? []).filter(({ image_id }) => image_id !== "*");
  const causes = new Map(
    received.map(({ image_id, cause }) => [canonicalName(image_id), cause || "listed by the scanner"]),
  );
  const ages = await agesOn(runtime, options);
  const byName = new Set(named.map(canonicalName));
  const removals: Removal[] = [];
  const dryRun = options.dryRun === true;
  let failure: string | undefined;
  try {
    for await (const removal of removeImages(runtime, {
      wanted: [...named, ...causes.keys()],
      exclusions: () => readExclusions(options),
      // Whoever names an image wants it gone now.
      isTooNew: (image) => ages.isTooNew(image) && !aliasesOf(image).some((name) => byName.has(name)),
      dryRun,
    })) {
      const { outcome, image } = removal;
      const reason = (isGone(removal) && causes.get(canonicalName(image.id))) || removal.reason;
      log[outcome === "failed" ? "error" : "info"](
        `${outcome.padEnd(dryRun ? 12 : 7)} ${formatBytes(image.bytes).padStart(9)}  ${displayName(image)}  (${reason})`,
      );
      removals.push({ outcome, image, reason });
      if (outcome === "removed") ages.forget(image);
    }
    const present = new Set(["*", ...removals.flatMap(({ image }) => aliasesOf(image))]);
    for (const name of named) if (!present.has(canonicalName(name))) log.info(`${name} is not on this node`);
    await handoff?.releaseScanner();
  } catch (error) {
    // What has gone belongs in the record, whatever came after.
    if (!removals.some(isGone)) throw error;
    failure = messageOf(error);
  }
  const gone = removals.filter(isGone);
  const bytes = gone.reduce((sum, { image }) => sum + image.bytes, 0);
  log.info(
    `${dryRun ? "would remove" : "removed"} ${gone.length} of ${counted(removals.length, "image")}, ${formatBytes(bytes)}`,
  );
  const failed = removals.filter(({ outcome }) => outcome === "failed");
  if (failed[0]) failure ??= `${counted(failed.length, "image")} could not be removed: ${failed[0].reason}`;
  const details = assignment.isSurvey
    ? { candidates: gone.map(({ image }) => canonicalName(image.id)) }
    : {
        images: removals.flatMap(({ image, outcome, reason }) =>
          outcome === "kept" ? [] : [entryOf(image, outcome, reason)],
        ),
      };
  return { summary: dryRun ? {} : { removed: gone.length, bytes }, details, failure };
}

function isGone({ outcome }: Removal): boolean {
  return outcome === "removed" || outcome === "would remove";
}
