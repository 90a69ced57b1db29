import { childController } from "../support/signals.ts";
import { after } from "../support/timer.ts";
import { messageOf } from "../values/errors.ts";
import type { ListedImage } from "./handoff.ts";
import { canonicalName } from "./image.ts";
import type { Log } from "./log.ts";
import type { Assignment, Verdicts } from "./messages.ts";
import type { ScannerConfig } from "./scanner-config.ts";
import { NotTheImage, type Scanner, type ScanResult } from "./trivy.ts";

export interface ScanOptions {
  readonly config: Pick<ScannerConfig, "deleteFailedImages" | "deleteEOLImages" | "totalMs" | "perImageMs">;
  /** Other images of the node, for telling a broken scanner from images that cannot be scanned. */
  readonly controls: () => Promise<readonly ListedImage[]>;
  readonly assignment: Pick<Assignment, "verdicts" | "mayScan">;
  readonly log: Log;
  readonly signal: AbortSignal;
}

export interface ScanOutcome {
  readonly toRemove: readonly ListedImage[];
  readonly vulnerable: number;
  /** Those reached here. */
  readonly verdicts: Verdicts;
  /** By id: why an image that stays has no verdict. */
  readonly unscanned: ReadonlyMap<string, string>;
}

const MAX_CONTROLS = 3;
const NAMED_IN_A_CAUSE = 3;

function causeOf({ vulnerabilities, isEndOfLife }: ScanResult, deleteEOLImages: boolean): string {
  const more = vulnerabilities.length - NAMED_IN_A_CAUSE;
  const named = `${vulnerabilities.slice(0, NAMED_IN_A_CAUSE).join(", ")}${more > 0 ? ` and ${more} more` : ""}`;
  return [named, isEndOfLife && deleteEOLImages && "end of life"].filter(Boolean).join("; ");
}

function nameOf(image: ListedImage): string {
  return image.names[0] ?? image.image_id;
}

async function within<T>(ms: number, parent: AbortSignal, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const limited = childController(parent);
  const cancel = after(ms, () => limited.abort());
  try {
    return await work(limited.signal);
  } finally {
    cancel();
    limited.abort();
  }
}

/** Picks the images to remove. Rejects if the scanner does not work, so that its failure removes nothing. */
export function scanImages(
  scanner: Scanner,
  images: readonly ListedImage[],
  { config, controls, assignment, log, signal }: ScanOptions,
): Promise<ScanOutcome> {
  return within(config.totalMs, signal, async (total) => {
    const scan = (image: ListedImage, parent: AbortSignal): ReturnType<Scanner["scan"]> =>
      within(config.perImageMs, parent, (limited) => scanner.scan(image, limited));
    const found: ListedImage[] = [];
    const failed: ListedImage[] = [];
    const verdicts = new Map<string, string>();
    const unscanned = new Map<string, string>();
    const unknown = images.filter((image) => {
      const known = assignment.verdicts.get(canonicalName(image.image_id));
      if (known) found.push({ ...image, cause: known });
      if (known !== undefined) log.info(`${nameOf(image)}: scanned earlier: ${known || "nothing found"}`);
      else if (!assignment.mayScan) unscanned.set(image.image_id, "it became unused during the run");
      return known === undefined && assignment.mayScan;
    });
    if (unknown.length > 0) await scanner.prepare(total);
    let lastScanned: ListedImage | undefined;
    let cause = "";
    for (const image of unknown) {
      try {
        total.throwIfAborted();
        const result = await scan(image, total);
        const verdict = causeOf(result, config.deleteEOLImages);
        lastScanned = image;
        verdicts.set(canonicalName(image.image_id), verdict);
        if (verdict) found.push({ ...image, cause: verdict });
        log.info(
          `${nameOf(image)}: ${result.vulnerabilities.length} vulnerabilities${result.isEndOfLife ? ", end of life" : ""}`,
        );
      } catch (error) {
        signal.throwIfAborted();
        cause = total.aborted ? "timeout.total has passed" : messageOf(error);
        // An image that the total time did not reach has not failed its scan.
        if (config.deleteFailedImages && !total.aborted && !(error instanceof NotTheImage))
          failed.push({ ...image, cause: `cannot be scanned: ${cause}` });
        else unscanned.set(image.image_id, cause);
        log.warn(`${nameOf(image)}: not scanned: ${cause}`);
      }
    }
    if (cause && (!lastScanned || failed.length > 0)) {
      // A failure counts against an image only if the scanner still works after it.
      const others = lastScanned ? [lastScanned] : (await controls()).slice(0, MAX_CONTROLS);
      let works = false;
      for (const other of others) {
        works = await scan(other, signal).then(Boolean, () => false);
        if (works) break;
      }
      if (!works) throw new Error(`the scanner cannot run: ${cause}`);
    }
    return { toRemove: [...found, ...failed], vulnerable: found.length, verdicts, unscanned };
  });
}
