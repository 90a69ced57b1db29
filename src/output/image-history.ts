import { listRuns, type NodeRecord, type RunRecord, readRun } from "../cluster/image-history.ts";
import { requireInstallation, type Whereabouts } from "../cluster/locate.ts";
import { connect, type KubeClient } from "../kube/client.ts";
import type { ConnectionOptions } from "../kube/connection.ts";
import { EXIT_FINDINGS, UsageError } from "../support/exit.ts";
import { messageOf } from "../values/errors.ts";
import { counted, escapeControls, formatBytes, oneLine } from "../values/plain-text.ts";
import { Output } from "./terminal.ts";

export interface HistoryOptions extends ConnectionOptions, Whereabouts {
  readonly last?: number;
  readonly node?: string;
  readonly image?: string;
  readonly output: "text" | "json";
}

function narrowed(run: RunRecord, { node, image }: HistoryOptions): RunRecord {
  const nodes = run.nodes.filter((each) => !node || each.node === node);
  if (!image) return { ...run, nodes };
  // An id is recorded by its first twelve digits, and may be asked for whole.
  const wanted = /^(?:sha256:)?([a-f0-9]{12})[a-f0-9]*$/.exec(image)?.[1] ?? image;
  const withImage = nodes.map((each) => ({
    ...each,
    images: each.images.filter(({ name, id }) => name.includes(image) || id.includes(wanted)),
  }));
  return { ...run, nodes: withImage.filter(({ images, omitted }) => images.length > 0 || omitted) };
}

/** The oldest first. One that cannot be read is reported, and the rest are still shown. */
async function readRuns(client: KubeClient, options: HistoryOptions): Promise<RunRecord[]> {
  const names = await requireInstallation(client, options);
  const runs: RunRecord[] = [];
  for (const name of (await listRuns(client, names)).slice(0, options.last)) {
    try {
      const run = await readRun(client, names, name);
      if (run) runs.unshift(narrowed(run, options));
    } catch (error) {
      process.stderr.write(`keelson: ${oneLine(messageOf(error))}\n`);
      process.exitCode = EXIT_FINDINGS;
    }
  }
  return runs;
}

function printNode(output: Output, { node, problem, images, omitted }: NodeRecord): void {
  output.line(`  ${oneLine(`${node}${problem ? `: ${problem}` : ""}`)}`);
  for (const { outcome, bytes, id, name, cause } of images)
    output.line(
      `    ${outcome.padEnd(12)} ${formatBytes(bytes).padStart(9)}  ${oneLine(`${id}  ${name}  (${cause})`)}`,
    );
  if (omitted) output.line(`    and ${omitted} more, for which the record had no room`);
}

function printRun(output: Output, { job, startedBy, startedAt, phase, dryRun, message, nodes }: RunRecord): void {
  const heading = `${startedAt} ${job}, by ${startedBy}${dryRun ? ", a dry run" : ""}: ${phase}`;
  output.line(output.paint("bold", oneLine(heading)));
  output.line(`  ${oneLine(message)}`);
  for (const node of nodes) printNode(output, node);
  const gone = nodes.flatMap(({ images }) =>
    images.filter(({ outcome }) => outcome === (dryRun ? "would remove" : "removed")),
  );
  const bytes = formatBytes(gone.reduce((sum, image) => sum + image.bytes, 0));
  output.line(`  ${dryRun ? "would remove" : "removed"} ${counted(gone.length, "listed image")}, ${bytes}`);
}

export async function runHistory(options: HistoryOptions): Promise<void> {
  const client = connect({ kubeconfig: options.kubeconfig || undefined, context: options.context || undefined });
  const runs = await readRuns(client, options)
    .catch((error: unknown) => {
      throw new UsageError(messageOf(error));
    })
    .finally(() => client.close());
  const output = new Output();
  if (options.output === "json") output.line(escapeControls(JSON.stringify({ runs }, undefined, 2)));
  else if (runs.length === 0) output.line("no run is on record");
  else for (const run of runs) printRun(output, run);
  output.flush();
}
