import { LABELS } from "../../names.ts";
import { EXIT_PEER_DIED, STAGES, type StageSummary } from "../../node-agent/protocol.ts";
import { EXIT_FINDINGS } from "../../support/exit.ts";
import { booleanAt, type Json, type JsonObject, numberAt, objectAt, objectsAt, stringAt } from "../../values/json.ts";
import { isTerminating, labelOf, nameOf, resourceVersionOf, uidOf } from "../../values/objects.ts";

/** What the controller keeps of a Pod. There is one for each node, so it is small. */
export type NodeRun = {
  readonly metadata: {
    readonly name: string;
    readonly namespace: string;
    readonly uid: string;
    readonly resourceVersion: string;
  };
  readonly job: string;
  readonly node: string;
  readonly isSurvey: boolean;
  readonly createdMs: number;
  readonly phase: string;
  /** Why it has failed, even if some of its containers still run. Empty if it has not. */
  readonly failure: string;
  /** The failure is only that the kubelet had no room for it. */
  readonly foundNoRoom: boolean;
  /** What a container that has not started is waiting for. */
  readonly waiting: string;
  /** It has been told to end. */
  readonly isEnding: boolean;
  readonly summary: Required<StageSummary>;
  /** As its containers packed them. */
  readonly details: readonly string[];
  /** The containers whose details are in their logs. */
  readonly detailedLogs: readonly string[];
};

/** Room for sidecars that a webhook adds. */
const MAX_CONTAINERS = 10;
const MAX_CAUSE_LENGTH = 300;
/** An honest kubelet keeps no more of a termination message. */
const MAX_MESSAGE_LENGTH = 4096;

function summaryOf(message: string | undefined): Json {
  try {
    // Where the kubelet has cut the details short, the counts before them still hold.
    const text = message?.slice(0, MAX_MESSAGE_LENGTH).replace(/"details":"[^"]*"?$/, '"detailsInLog":true}');
    return JSON.parse(text ?? "null") as Json;
  } catch {
    // A custom scanner may leave anything there.
    return null;
  }
}

function failureOf(pod: JsonObject, statuses: readonly JsonObject[]): string {
  const exitOf = (status: JsonObject): number => numberAt(status, "state", "terminated", "exitCode") ?? 0;
  const died = statuses.filter((status) => exitOf(status) !== 0);
  // A container that left a message of its own is the cause; the others were ended because of it.
  const isCause = (status: JsonObject): boolean =>
    ![EXIT_PEER_DIED, 137, 143].includes(exitOf(status)) ||
    stringAt(status, "state", "terminated", "reason") === "OOMKilled";
  const first = died.find(isCause) ?? (stringAt(pod, "status", "reason") ? undefined : died[0]);
  if (first) {
    const { message, reason } = objectAt(first, "state", "terminated") ?? {};
    return `${first.name}: ${String(message || `${reason ?? "ended"} with exit code ${exitOf(first)}`).trim()}`;
  }
  const { phase, message, reason } = objectAt(pod, "status") ?? {};
  return phase === "Failed" ? String(message ?? reason ?? "the Pod failed") : "";
}

/** The kubelet refuses a Pod as `OutOfcpu`, `OutOfpods` and so on, or as `Evicted` while the node is under pressure. */
function foundNoRoom(pod: JsonObject): boolean {
  const { phase, reason, message } = objectAt(pod, "status") ?? {};
  const isUnderPressure = reason === "Evicted" && /had condition/.test(String(message));
  return phase === "Failed" && (String(reason).startsWith("OutOf") || isUnderPressure);
}

/** A sidecar that a webhook adds, such as a mesh's proxy, keeps the Pod running after its work is done. */
function phaseOf(pod: JsonObject, statuses: readonly JsonObject[]): string {
  const phase = stringAt(pod, "status", "phase") ?? "Pending";
  const ours = statuses.filter(({ name }) => STAGES.some((stage) => stage === name));
  const isDone =
    ours.some(({ name }) => name === "remover") &&
    ours.every((status) => numberAt(status, "state", "terminated", "exitCode") === 0);
  return phase === "Running" && isDone && ours.length < statuses.length ? "Succeeded" : phase;
}

export function nodeRunOf(pod: JsonObject): NodeRun {
  const statuses = objectsAt(pod, "status", "containerStatuses").slice(0, MAX_CONTAINERS);
  const summaries = statuses.map((status) => summaryOf(stringAt(status, "state", "terminated", "message")));
  const total = (key: keyof StageSummary): number =>
    summaries.reduce((sum: number, summary) => sum + Math.max(0, numberAt(summary, key) ?? 0), 0);
  const hasDetailedLog = (status: JsonObject, index: number): boolean =>
    booleanAt(summaries[index], "detailsInLog") ??
    (status.name === "remover" && numberAt(status, "state", "terminated", "exitCode") === EXIT_FINDINGS);
  return {
    metadata: {
      name: nameOf(pod),
      namespace: stringAt(pod, "metadata", "namespace") ?? "",
      uid: uidOf(pod),
      resourceVersion: resourceVersionOf(pod),
    },
    job: labelOf(pod, LABELS.imageJob) ?? "",
    node: stringAt(pod, "spec", "nodeName") ?? "",
    isSurvey: labelOf(pod, LABELS.imageSurvey) !== undefined,
    createdMs: Date.parse(stringAt(pod, "metadata", "creationTimestamp") ?? ""),
    phase: phaseOf(pod, statuses),
    failure: failureOf(pod, statuses).slice(0, MAX_CAUSE_LENGTH),
    foundNoRoom: foundNoRoom(pod),
    waiting: statuses.map((status) => stringAt(status, "state", "waiting", "reason")).find(Boolean) ?? "",
    isEnding: isTerminating(pod) || numberAt(pod, "spec", "activeDeadlineSeconds") === 1,
    summary: {
      removed: total("removed"),
      bytes: total("bytes"),
      vulnerable: total("vulnerable"),
      scanned: total("scanned"),
    },
    details: summaries.flatMap((summary) => stringAt(summary, "details") ?? []),
    detailedLogs: statuses.filter(hasDetailedLog).map(({ name }) => String(name)),
  };
}

export function hasEnded({ phase }: NodeRun): boolean {
  return phase === "Succeeded" || phase === "Failed";
}
