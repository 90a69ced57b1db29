/** What passes between the controller and a node's Pod, which has no API rights: in by its spec, out by its status. */
import { pack, unpack } from "../support/packed.ts";
import { booleanAt, type Json, numberAt, objectAt, objectsAt, stringAt, stringsAt } from "../values/json.ts";
import type { StageSummary } from "./protocol.ts";

/** By image id: why the image should go, or the empty text if it may stay. */
export type Verdicts = ReadonlyMap<string, string>;

/** A variable and not a flag, so that a container of an earlier version passes over it and does all the work itself. */
export const ASSIGNMENT_VARIABLE = "KEELSON_ASSIGNMENT";

export interface Assignment {
  /** The remover, in a dry run, only tells which images the node could lose. */
  readonly isSurvey: boolean;
  readonly verdicts: Verdicts;
  /** If not, an image with no verdict stays until the next run. */
  readonly mayScan: boolean;
  /** The database to scan with, by digest. With none, the node's verdicts are not told. */
  readonly database: string;
}

export const OUTCOMES = ["removed", "would remove", "failed", "not scanned"] as const;

/** What became of an image. */
export type ImageEntry = {
  readonly name: string;
  /** The first twelve hex digits. */
  readonly id: string;
  readonly bytes: number;
  readonly outcome: (typeof OUTCOMES)[number];
  readonly cause: string;
};

export interface Details {
  /** A survey's image ids. */
  readonly candidates?: readonly string[];
  /** Those that the node reached itself, with the assigned database. */
  readonly verdicts?: Verdicts;
  readonly images?: readonly ImageEntry[];
}

/** Starts the line of a container's log that has details too long for its termination message. */
export const DETAILS_PREFIX = "keelson-details: ";

const VERSION = 1;
const MAX_UNPACKED_BYTES = 2_000_000;
/** The kubelet cuts a longer one. */
const MAX_MESSAGE_BYTES = 4096;
/** A Pod's containers share 12 kB, so beside sidecars it may cut one that is longer than this. */
const SAFE_MESSAGE_BYTES = 1024;
const MAX_TEXT_LENGTH = 300;

function textOf(value: Json | undefined, key: string): string {
  return (stringAt(value, key) ?? "").slice(0, MAX_TEXT_LENGTH);
}

function verdictsIn(content: Json | undefined): Verdicts {
  return new Map(
    Object.entries(objectAt(content, "verdicts") ?? {}).flatMap(([id, cause]) =>
      typeof cause === "string" ? [[id, cause.slice(0, MAX_TEXT_LENGTH)]] : [],
    ),
  );
}

export function packAssignment({ verdicts = new Map(), ...rest }: Partial<Assignment>): string {
  return pack(VERSION, { ...rest, verdicts: Object.fromEntries(verdicts) });
}

/** With none that can be read, the node scans everything itself. */
export function parseAssignment(text: string | undefined): Assignment {
  const content = unpack(VERSION, text, MAX_UNPACKED_BYTES);
  return {
    isSurvey: booleanAt(content, "isSurvey") ?? false,
    verdicts: verdictsIn(content),
    mayScan: booleanAt(content, "mayScan") ?? true,
    database: stringAt(content, "database") ?? "",
  };
}

export function packDetails({ verdicts, ...rest }: Details): string {
  return pack(VERSION, { ...rest, verdicts: verdicts && Object.fromEntries(verdicts) });
}

export function parseImageEntry(entry: Json): ImageEntry | undefined {
  const outcome = OUTCOMES.find((known) => known === stringAt(entry, "outcome"));
  const [name, id, cause] = [textOf(entry, "name"), textOf(entry, "id"), textOf(entry, "cause")];
  return outcome && { name, id, bytes: Math.max(0, numberAt(entry, "bytes") ?? 0), outcome, cause };
}

/** A node may send anything. */
export function parseDetails(text: string): Details | undefined {
  const content = unpack(VERSION, text, MAX_UNPACKED_BYTES);
  return (
    content && {
      candidates: Array.isArray(content.candidates) ? stringsAt(content, "candidates") : undefined,
      verdicts: verdictsIn(content),
      images: objectsAt(content, "images").flatMap((entry) => parseImageEntry(entry) ?? []),
    }
  );
}

/** Gives a container's termination message, and the line for its log if the details may not fit there. */
export function formatOutcome(summary: StageSummary, details: Details | undefined): { message: string; line?: string } {
  const packed = details && packDetails(details);
  const message = JSON.stringify({ ...summary, details: packed });
  if (message.length <= SAFE_MESSAGE_BYTES) return { message };
  const line = `${DETAILS_PREFIX}${packed}`;
  if (message.length <= MAX_MESSAGE_BYTES) return { message, line };
  return { message: JSON.stringify({ ...summary, detailsInLog: true }), line };
}
