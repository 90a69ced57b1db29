import { type JsonObject, stringAt } from "../../src/values/json.ts";
import type { Random } from "./random.ts";

/** One policy, and the resources on which its results are compared. */
export interface Case {
  /** The policy's name. A policy that mutates must match only resources whose names hold it. */
  readonly name: string;
  readonly policy: JsonObject;
  /** Exceptions, each with the case's name in its own. */
  readonly exceptions?: readonly JsonObject[];
  /** The binding of one of Kubernetes' own policies, and its parameters. */
  readonly beside?: readonly JsonObject[];
  readonly resources: readonly JsonObject[];
  /** What it exercises, for the table of results. */
  readonly constructs: readonly string[];
}

/** Cases that one run of the oracle judges. They may share resources; no two different resources share a name. */
export interface Batch {
  readonly cases: readonly Case[];
  readonly requester?: { readonly userInfo: JsonObject; readonly roles: string[]; readonly clusterRoles: string[] };
  /** In place of CREATE. The old object of an UPDATE is the object itself. */
  readonly operation?: "UPDATE" | "DELETE";
  /** Only whether admission takes each policy is compared. */
  readonly onlyAdmits?: boolean;
}

/** What all the cases of a batch have in common. */
export type Setting = Omit<Batch, "cases">;

/** The labels of each namespace that resources are in. */
export const NAMESPACES: Readonly<Record<string, JsonObject>> = { shop: { stage: "live" }, lab: { stage: "test" } };

/** What one side made of one policy and one resource. */
export interface Observation {
  /** By rule. */
  readonly results: Record<string, { readonly status: string; readonly message: string }>;
  /** The mutated resource and the generated ones. */
  readonly objects: JsonObject[];
}

/** By `resourceKey`, or the reason why there are no results. */
export type Answer = Map<string, Observation> | { readonly refused: string } | { readonly crashed: string };

export interface Difference {
  readonly aspect: "crash" | "load" | "verdict" | "objects" | "message" | "error text";
  readonly subject: Case;
  readonly resource: JsonObject;
  readonly rule?: string;
  /** The status, the objects or whether it loads, as the aspect says. */
  readonly ours: string;
  readonly theirs: string;
  /** The messages that came with them. */
  readonly ourMessage: string;
  readonly theirMessage: string;
  /** For a verdict or a message: the objects that each side changed or made, as the aspect `objects` shows them. */
  readonly objects?: { readonly ours: string; readonly theirs: string };
  /** Whether the oracle gave an error for an earlier rule. */
  readonly followsError?: boolean;
}

export interface Excuse {
  /** A deliberate difference's id, or for a change since the oracle's release a few words on it. */
  readonly id: string;
  readonly explains: (difference: Difference) => boolean;
}

export interface Oracle {
  /** By the name of the case. */
  ask(batch: Batch): Promise<Map<string, Answer>>;
  /** What the oracle could show of one of Keelson's observations. */
  visible?(observation: Observation, subject: Case, resource: JsonObject): Observation;
  stop?(): Promise<void>;
}

export interface Grammar {
  readonly oracle: Oracle;
  /** Each call of `name` gives a fresh name for a case. */
  round(random: Random, name: () => string): Batch[];
  readonly deliberate: readonly Excuse[];
  /** Where the oracle is not Kyverno 1.19 in a cluster. */
  readonly oracleFaults: readonly Excuse[];
}

export function resourceKey(resource: JsonObject): string {
  return `${resource.kind}/${stringAt(resource, "metadata", "name")}`;
}

export function observationOf(answer: Map<string, Observation>, key: string): Observation {
  const observation = answer.get(key) ?? { results: {}, objects: [] };
  answer.set(key, observation);
  return observation;
}
