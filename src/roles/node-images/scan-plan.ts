import type { Assignment } from "../../node-agent/messages.ts";
import { type Observed, type Progress, planProgress } from "./plan.ts";
import type { VerdictBook } from "./verdicts.ts";

/** A node whose survey is in. */
interface Surveyed {
  readonly node: string;
  /** The ids of its unused, unprotected images. Absent if it did not tell them. */
  readonly candidates?: readonly string[];
  /** Of its second Pod. One that has run for too long to be waited for counts as `over`. */
  readonly state: "none" | "running" | "over";
}

export interface Surveys extends Pick<Observed, "runs" | "launches"> {
  readonly candidatesOn: (node: string) => Surveyed["candidates"];
}

type Step = "done" | "wait" | "launch";

type Book = Pick<VerdictBook, "verdictFor">;

/** Two must agree. The third spares a round when one of them fails. */
const SCANS_AT_ONCE = 3;
/** An image that so many nodes gave no verdict on holds up no more of them. */
const FRUITLESS_TRIES = 3;
/** They must fit a variable. A node scans the rest. */
const MAX_ASSIGNED = 800;
/** Nobody waits longer for one node's scans. */
const PATIENCE_MS = 3_600_000;

/** What comes next for each node that has no second Pod. A node waits while enough others scan an image that it holds. */
function planScans(nodes: readonly Surveyed[], book: Book): Map<string, Step> {
  const unknownOn = ({ node, candidates = [] }: Surveyed): string[] =>
    candidates.filter((id) => book.verdictFor(node, id) === undefined);
  const counts = { running: new Map<string, number>(), over: new Map<string, number>() };
  const count = (state: keyof typeof counts, ids: readonly string[]): void => {
    for (const id of ids) counts[state].set(id, (counts[state].get(id) ?? 0) + 1);
  };
  for (const each of nodes) if (each.state !== "none") count(each.state, unknownOn(each));
  const isTaken = (id: string): boolean =>
    (counts.running.get(id) ?? 0) >= SCANS_AT_ONCE && (counts.over.get(id) ?? 0) < FRUITLESS_TRIES;
  const steps = new Map<string, Step>();
  for (const each of nodes) {
    if (each.state !== "none") continue;
    const unknown = unknownOn(each);
    const isClean = each.candidates?.every((id) => book.verdictFor(each.node, id) === "");
    const step = isClean ? "done" : unknown.some(isTaken) ? "wait" : "launch";
    if (step === "launch") count("running", unknown);
    steps.set(each.node, step);
  }
  return steps;
}

/**
 * Where a job stands whose nodes share verdicts. Each node gets a survey first, and then the Pod of `mains` only if it
 * has something to scan or to remove.
 */
export function planSharedProgress(mains: Observed, surveys: Surveys, book: Book): Progress {
  const { failures, full } = planProgress(mains);
  const [runs, launches] = [new Map(mains.runs), new Map(mains.launches)];
  const surveyed: Surveyed[] = [];
  for (const node of mains.nodes) {
    const [run, survey, launch] = [runs.get(node), surveys.runs.get(node), surveys.launches.get(node)];
    const candidates = surveys.candidatesOn(node);
    if (run || launches.has(node)) {
      const isLate = mains.nowMs - (run?.createdMs ?? mains.nowMs) >= PATIENCE_MS;
      const isOver = run?.phase === "Succeeded" || failures.has(node) || isLate;
      if (!full.has(node)) surveyed.push({ node, candidates, state: isOver ? "over" : "running" });
    } else if (survey?.phase === "Succeeded") surveyed.push({ node, candidates, state: "none" });
    else if (survey) runs.set(node, survey);
    else if (launch) launches.set(node, launch);
  }
  const held = new Set<string>();
  for (const [node, step] of planScans(surveyed, book)) {
    const survey = surveys.runs.get(node);
    if (step === "wait") held.add(node);
    else if (step === "done" && survey) runs.set(node, survey);
  }
  return planProgress({ ...mains, runs, launches, held });
}

/** What a node's second Pod is told. */
export function assignmentFor(
  { node, candidates }: Omit<Surveyed, "state">,
  book: Book,
  database: string,
): Partial<Assignment> {
  const known = (candidates ?? []).flatMap((id): [string, string][] => {
    const cause = book.verdictFor(node, id);
    return cause === undefined ? [] : [[id, cause]];
  });
  const verdicts = new Map(known.slice(0, MAX_ASSIGNED));
  return { verdicts, database, mayScan: verdicts.size !== candidates?.length };
}
