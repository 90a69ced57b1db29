import { text } from "node:stream/consumers";
import { resourcePath } from "../../kube/client.ts";
import { PODS } from "../../kube/resources.ts";
import { DETAILS_PREFIX, type ImageEntry, parseDetails, type Verdicts } from "../../node-agent/messages.ts";
import { forEachConcurrently } from "../../support/concurrently.ts";
import { messageOf } from "../../values/errors.ts";
import type { NodeImagesDeps } from "./deps.ts";
import type { NodeRun } from "./node-run.ts";

/** What a Pod that is over has told. */
export interface Finding {
  readonly candidates?: readonly string[];
  readonly images: readonly ImageEntry[];
  /** Why some of it is missing. */
  readonly problem?: string;
}

const LOGS_IN_A_PASS = 24;
const LOGS_AT_ONCE = 8;
const LOG_TIMEOUT_MS = 10_000;
const MAX_LOG_BYTES = 4_000_000;
const MAX_IMAGES_ON_A_NODE = 2000;
const MAX_ID_LENGTH = 140;

function isOver({ phase, failure }: NodeRun): boolean {
  return phase === "Succeeded" || failure !== "";
}

/** Reads what each of a job's Pods has to tell, once: from its status or, where that had no room, from its log. */
export class Findings {
  private readonly byPod = new Map<string, Finding & { readonly sources: number }>();
  /** Nodes mostly tell of the same images, which are then held once. */
  private readonly ids = new Map<string, string>();
  private readonly entries = new Map<string, ImageEntry>();

  constructor(
    private readonly deps: Pick<NodeImagesDeps, "client" | "log">,
    private readonly onRead: (run: NodeRun, finding: Finding, verdicts: Verdicts) => void,
  ) {}

  of(run: NodeRun | undefined): Finding | undefined {
    return run && this.byPod.get(run.metadata.uid);
  }

  /** A Pod fails with its first container, and another may tell its part later. */
  isUnread(run: NodeRun): boolean {
    return isOver(run) && this.byPod.get(run.metadata.uid)?.sources !== run.details.length + run.detailedLogs.length;
  }

  /** Some may be left for the next pass, so that slow kubelets do not hold up the job's other work. */
  async read(runs: readonly NodeRun[]): Promise<void> {
    let logs = 0;
    const batch = runs.filter(
      (run) => this.isUnread(run) && (run.detailedLogs.length === 0 || logs++ < LOGS_IN_A_PASS),
    );
    await forEachConcurrently(batch, LOGS_AT_ONCE, (run) => this.readOne(run));
  }

  private async readOne(run: NodeRun): Promise<void> {
    const packed = [...run.details];
    let problem: string | undefined;
    for (const container of run.detailedLogs) {
      try {
        packed.push(await this.detailsInLog(run, container));
      } catch (error) {
        // A container that failed may have had nothing to tell.
        if (run.failure) continue;
        problem = `the ${container}'s list cannot be read from its log: ${messageOf(error)}`;
        this.deps.log.warn({ node: run.node, problem }, "a node's list of images is missing");
      }
    }
    const details = packed.flatMap((each) => parseDetails(each) ?? []);
    const told = details.find(({ candidates }) => candidates)?.candidates;
    const isPlausible = told && told.length <= MAX_IMAGES_ON_A_NODE && told.every((id) => id.length <= MAX_ID_LENGTH);
    const images = details.flatMap(({ images = [] }) => images);
    if (images.length > MAX_IMAGES_ON_A_NODE) problem = `only ${MAX_IMAGES_ON_A_NODE} of its images are listed`;
    const finding = {
      candidates: isPlausible ? [...new Set(told)].map((id) => shared(this.ids, id, id)) : undefined,
      images: images.slice(0, MAX_IMAGES_ON_A_NODE).map((entry) => shared(this.entries, JSON.stringify(entry), entry)),
      problem,
    };
    this.byPod.set(run.metadata.uid, { ...finding, sources: run.details.length + run.detailedLogs.length });
    this.onRead(run, finding, new Map(details.flatMap(({ verdicts = [] }) => [...verdicts])));
  }

  private async detailsInLog({ metadata }: NodeRun, container: string): Promise<string> {
    const reply = await this.deps.client.transport.open({
      method: "GET",
      path: resourcePath(PODS, metadata.namespace, metadata.name, "log"),
      query: { container },
      headers: { accept: "*/*" },
      signal: AbortSignal.timeout(LOG_TIMEOUT_MS),
    });
    // The kubelet would apply `limitBytes`, and it is the party that may lie.
    async function* bounded(): AsyncGenerator<Buffer> {
      let bytes = 0;
      for await (const chunk of reply as AsyncIterable<Buffer>) {
        bytes += chunk.length;
        if (bytes > MAX_LOG_BYTES) throw new Error(`it is longer than ${MAX_LOG_BYTES} bytes`);
        yield chunk;
      }
    }
    const line = (await text(bounded())).split("\n").findLast((each) => each.startsWith(DETAILS_PREFIX));
    if (!line) throw new Error("it has no such line");
    return line.slice(DETAILS_PREFIX.length);
  }
}

function shared<T>(pool: Map<string, T>, key: string, value: T): T {
  if (!pool.has(key)) pool.set(key, value);
  return pool.get(key) ?? value;
}
