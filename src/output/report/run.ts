import { readReports } from "../../cluster/reporting/stored-reports.ts";
import { STATUSES } from "../../evaluate/report-entry.ts";
import { connect, type KubeClient } from "../../kube/client.ts";
import type { ConnectionOptions } from "../../kube/connection.ts";
import { hasStatus } from "../../kube/errors.ts";
import { NAMESPACES } from "../../kube/resources.ts";
import { UsageError } from "../../support/exit.ts";
import { messageOf } from "../../values/errors.ts";
import { namespaceOf, objectKey } from "../../values/objects.ts";
import { escapeControls, oneLine } from "../../values/plain-text.ts";
import { hasWildcard } from "../../values/wildcard.ts";
import { emptySummary, summaryLine } from "../finding.ts";
import { type Format, findingWriter } from "../formats.ts";
import { outputTo } from "../output-file.ts";
import { Output, printWarning } from "../terminal.ts";
import { groupingBy, Owners } from "./grouping.ts";
import { FILTER_KEYS, type Filters, findingMaker, type Row, rowsOf, Tally } from "./summary.ts";
import { formatTable } from "./text.ts";

export interface ReportOptions extends Filters, ConnectionOptions {
  readonly outputFormat?: Format;
  readonly details?: boolean;
  readonly by?: string;
  readonly outputFile?: string;
  readonly output: "table" | "json";
}

const SEVERITIES = ["critical", "high", "medium", "low", "info"];

function checkChoices(flag: string, given: readonly string[] = [], choices: readonly string[]): void {
  const wrong = given.find((item) => !choices.includes(item.toLowerCase()));
  if (wrong !== undefined) throw new UsageError(`--${flag} "${wrong}": expected any of ${choices.join(", ")}`);
}

function formatRow({ result, kind, namespace, name, policy, rule, message }: Row): string {
  return `${oneLine(`${result.padEnd(5)} ${kind} ${objectKey(namespace, name)} ${policy}${rule && `/${rule}`}: ${message}`)}\n`;
}

/** A mistyped namespace would look like a clean one. */
async function warnIfAbsent(client: KubeClient, name: string): Promise<void> {
  try {
    if (!(await client.find(NAMESPACES, "", name)))
      printWarning(`--namespace ${name}: the cluster has no such namespace`);
  } catch (error) {
    // Whoever reads reports need not have leave to read namespaces.
    if (!hasStatus(error, 403)) throw error;
  }
}

export async function runReport(options: ReportOptions): Promise<void> {
  // As from an unset variable. It would select nothing, which looks like a clean cluster.
  const empty = FILTER_KEYS.find((key) => options[key]?.length === 0);
  if (empty) throw new UsageError(`--${empty} is empty`);
  checkChoices("result", options.result, STATUSES);
  checkChoices("severity", options.severity, SEVERITIES);
  const output = outputTo(options.outputFile) ?? new Output();
  const client = connect(options);
  const owners = options.outputFormat === "html" ? new Owners(client) : undefined;
  const [policies, namespaces, groups, summary] = [new Tally(), new Tally(), new Tally(), emptySummary()];
  const results: Row[] = [];
  const findings = options.outputFormat && findingWriter(options.outputFormat, output);
  const findingOf = findingMaker();
  const reported = new Set<string>();
  let reports = 0;
  try {
    const named = options.namespace?.some(hasWildcard) ? undefined : options.namespace;
    const groupOf = options.by === undefined ? undefined : await groupingBy(options.by, client, named);
    for await (const report of readReports(client, options.namespace)) {
      reported.add(namespaceOf(report));
      const rows = rowsOf(report, options);
      if (rows.length > 0) reports++;
      for (const row of rows) {
        policies.add(row.policy, row.result);
        namespaces.add(row.namespace, row.result);
        summary[row.result]++;
        const group = groupOf && (await groupOf(row));
        if (group !== undefined) groups.add(group, row.result);
        findings?.add({ ...findingOf(row), owner: owners && (await owners.topOf(row)) });
        if (options.details) results.push(row);
      }
    }
    for (const name of new Set(options.namespace))
      if (!hasWildcard(name) && !reported.has(name)) await warnIfAbsent(client, name);
  } catch (error) {
    throw new UsageError(messageOf(error));
  } finally {
    client.close();
  }
  if (findings) {
    findings.finish(summary);
    output.end();
    return;
  }
  if (options.output === "json") {
    const document = {
      reports,
      summary,
      policies: policies.rows(),
      namespaces: namespaces.rows(),
      ...(options.by !== undefined && { by: options.by, groups: groups.rows() }),
      ...(options.details && { results }),
    };
    output.write(`${escapeControls(JSON.stringify(document, undefined, 2))}\n`);
    output.end();
    return;
  }
  const table = (heading: string, tally: Tally): string =>
    formatTable([
      [heading, ...STATUSES.map((status) => status.toUpperCase())],
      ...tally.rows().map((row) => [row.name || "(cluster)", ...STATUSES.map((status) => row[status])]),
    ]);
  const totals = `${reports} reports. ${summaryLine(summary)}.\n`;
  const tables =
    options.by === undefined
      ? [table("POLICY", policies), table("NAMESPACE", namespaces)]
      : [table(options.by.toUpperCase(), groups)];
  const sections = reports === 0 ? [] : [results.map(formatRow).join(""), ...tables];
  output.write([...sections.filter(Boolean), totals].join("\n"));
  output.end();
}
