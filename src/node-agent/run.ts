import { existsSync, writeFileSync } from "node:fs";
import { EXIT_BAD_INPUT, EXIT_FINDINGS, UsageError } from "../support/exit.ts";
import { messageOf } from "../values/errors.ts";
import { CriClient } from "./cri.ts";
import { Handoff } from "./handoff.ts";
import { createLog } from "./log.ts";
import { ASSIGNMENT_VARIABLE, DETAILS_PREFIX, formatOutcome, packDetails, parseAssignment } from "./messages.ts";
import type { NodeOptions } from "./options.ts";
import { EXIT_PEER_DIED, type NodeStage } from "./protocol.ts";
import { collect, remove, type StageOutcome, scan } from "./stages.ts";

function joinPod(stage: NodeStage, options: NodeOptions): Handoff | undefined {
  const { images, imagesFile, fromPipe, sharedFolder } = options;
  if (stage === "remover" && !fromPipe) {
    if (images || imagesFile) return undefined;
    throw new UsageError("name the images with --images, or pass --images '*' for all unused ones");
  }
  if (!existsSync(sharedFolder)) throw new UsageError(`the shared folder ${sharedFolder} does not exist`);
  return new Handoff(sharedFolder, stage);
}

function perform(
  stage: NodeStage,
  runtime: CriClient,
  handoff: Handoff | undefined,
  options: NodeOptions,
): Promise<StageOutcome> {
  const assignment = parseAssignment(process.env[ASSIGNMENT_VARIABLE]);
  const work = { options, assignment, log: createLog(options.logLevel) };
  if (stage === "remover" || !handoff) return remove(runtime, handoff, work);
  return (stage === "collector" ? collect : scan)(runtime, handoff, work);
}

/** Resolves once it is written, since the process may end at once. */
function print(line: string | undefined): Promise<unknown> {
  return new Promise((resolve) => (line ? process.stdout.write(`${line}\n`, resolve) : resolve(undefined)));
}

/** Runs one of a node's containers, and leaves its outcome where the controller can read it. */
export async function runStage(stage: NodeStage, options: NodeOptions): Promise<void> {
  const { terminationLog, enablePprof, pprofPort } = options;
  const handoff = joinPod(stage, options);
  // As a container's first process it gets no default handling of signals.
  process.once("SIGTERM", () => process.exit(128 + 15));
  if (enablePprof) {
    const { serveProfiles } = await import("./profiler.ts");
    serveProfiles(pprofPort, ({ message }) => process.stderr.write(`keelson: cannot serve profiles: ${message}\n`));
  }
  const runtime = new CriClient(options.criSocket);
  try {
    const { summary, details, failure } = await perform(stage, runtime, handoff, options);
    if (failure) {
      // A failure's message is its cause alone.
      if (terminationLog && details) await print(`${DETAILS_PREFIX}${packDetails(details)}`);
      throw new Error(failure);
    }
    if (terminationLog) {
      const { message, line } = formatOutcome(summary, details);
      await print(line);
      writeFileSync(terminationLog, message);
    }
    handoff?.finish();
  } catch (error) {
    const peerDied = handoff?.signal.aborted;
    const message = messageOf(peerDied ? handoff?.signal.reason : error);
    process.stderr.write(`keelson: ${message}\n`);
    if (terminationLog) writeFileSync(terminationLog, message);
    // At once, and with the socket left in place: that is how a container that starts later learns of this.
    process.exit(peerDied ? EXIT_PEER_DIED : error instanceof UsageError ? EXIT_BAD_INPUT : EXIT_FINDINGS);
  }
  runtime.close();
}
