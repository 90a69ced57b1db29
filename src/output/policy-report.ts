import type { PolicyReportFields } from "../engine/report-fields.ts";
import type { Status } from "../engine/result.ts";
import { buildEntry, wordedMessage } from "../evaluate/report-entry.ts";
import type { JsonObject } from "../values/json.ts";
import { escapeControls } from "../values/plain-text.ts";
import { stringifyYaml } from "../values/yaml.ts";
import type { Ending, Finding, FindingWriter, ResourceReference } from "./finding.ts";
import type { Output } from "./terminal.ts";

const HEAD = { apiVersion: "openreports.io/v1alpha1", kind: "ClusterReport", metadata: { name: "merged" } };
const PROCESS = { process: "background scan" } as const;
const USUAL_PROPERTIES = JSON.stringify(PROCESS);

function quoted(value: unknown): string {
  return escapeControls(JSON.stringify(value));
}

function now(): JsonObject {
  return { seconds: Math.floor(Date.now() / 1000), nanos: 0 };
}

function unreadField({ unread = [] }: Ending = {}): JsonObject {
  if (unread.length === 0) return {};
  return { unread: unread.map(({ file, line, problem }) => ({ file, ...(line && { line }), problem })) };
}

/** One rule's entries up to their resource, with the latest message of each status. */
interface Opening {
  readonly text: string;
  readonly latest: Record<Status, { readonly message: string; readonly text: string } | undefined>;
}

/** Unlike `+`, gives one piece of memory, which is quick to copy into the output again and again. */
function joined(...pieces: readonly string[]): string {
  return pieces.join("");
}

/** One ClusterReport on one line, written as results arrive. */
export function jsonReportWriter(output: Output): FindingWriter {
  const timestamp = now();
  // Most of an entry is the same for each result of a rule, or of a resource, so those parts are written once.
  const openings = new Map<PolicyReportFields, Map<string, Opening>>();
  let resource: ResourceReference | undefined;
  let subject = "";
  let usualClosing = "";
  const openingOf = ({ about, rule, status }: Finding, message: string): string => {
    let byRule = openings.get(about);
    if (!byRule) {
      byRule = new Map();
      openings.set(about, byRule);
    }
    let opening = byRule.get(rule);
    if (!opening) {
      const latest = { pass: undefined, fail: undefined, warn: undefined, error: undefined, skip: undefined };
      opening = { text: quoted({ ...about, rule: rule || undefined, timestamp }).slice(0, -1), latest };
      byRule.set(rule, opening);
    }
    const known = opening.latest[status];
    if (known?.message === message) return known.text;
    const text = joined(
      ",",
      opening.text,
      message && `,"message":${quoted(message)}`,
      `,"result":"${status}","resources":[`,
    );
    opening.latest[status] = { message, text };
    return text;
  };
  output.write(`${JSON.stringify(HEAD).slice(0, -1)},"results":[`);
  return {
    add(finding) {
      const opening = openingOf(finding, finding.properties ? wordedMessage(finding) : finding.message);
      output.write(resource ? opening : opening.slice(1));
      if (finding.resource !== resource) {
        resource = finding.resource;
        subject = `${quoted(resource)}],"properties":`;
        usualClosing = joined(subject, USUAL_PROPERTIES, "}");
      }
      output.write(finding.properties ? `${subject}${quoted({ ...PROCESS, ...finding.properties })}}` : usualClosing);
    },
    finish: (summary, ending) => output.line(`],${quoted({ summary, ...unreadField(ending) }).slice(1)}`),
  };
}

export function yamlReportWriter(output: Output): FindingWriter {
  const timestamp = now();
  let isFirst = true;
  output.write(stringifyYaml(HEAD));
  return {
    add(finding) {
      if (isFirst) output.line("results:");
      isFirst = false;
      const entry = {
        ...buildEntry({ ...finding, message: wordedMessage(finding) }, PROCESS.process),
        resources: [{ ...finding.resource }],
        timestamp,
      };
      output.write(escapeControls(stringifyYaml([entry])));
    },
    finish: (summary, ending) =>
      output.write(stringifyYaml({ ...(isFirst && { results: [] }), summary, ...unreadField(ending) })),
  };
}
