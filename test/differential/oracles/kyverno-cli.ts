import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isObject, type Json, jsonEquals, objectsAt, stringAt } from "../../../src/values/json.ts";
import { parseYaml } from "../../../src/values/yaml.ts";
import { program } from "../../support/programs.ts";
import {
  type Answer,
  type Batch,
  NAMESPACES,
  type Observation,
  type Oracle,
  observationOf,
  resourceKey,
} from "../case.ts";
import { remembered } from "./remembered.ts";

interface Printed {
  readonly stdout: string;
  readonly stderr: string;
}

function run({ cases, requester, operation }: Batch, goesOn: boolean): Printed {
  const folder = mkdtempSync(join(tmpdir(), "keelson-differential-"));
  const file = (name: string, documents: readonly unknown[]): string => {
    writeFileSync(join(folder, name), documents.map((each) => JSON.stringify(each)).join("\n---\n"));
    return name;
  };
  try {
    const policies = cases.map(({ policy }) => policy);
    const resources = new Map(cases.flatMap((each) => each.resources).map((each) => [resourceKey(each), each]));
    const exceptions = cases.flatMap((each) => each.exceptions ?? []);
    const user = { apiVersion: "cli.kyverno.io/v1alpha1", kind: "UserInfo", ...requester };
    const values = {
      apiVersion: "cli.kyverno.io/v1alpha1",
      kind: "Value",
      namespaceSelector: Object.entries(NAMESPACES).map(([name, labels]) => ({ name, labels })),
      namespaces: Object.entries(NAMESPACES).map(([name, labels]) => ({ metadata: { name, labels } })),
      ...(operation && { globalValues: { "request.operation": operation } }),
    };
    const args = [
      ...["apply", file("policies.yaml", policies), "-r", file("resources.yaml", [...resources.values()])],
      ...(exceptions.length > 0 ? ["-e", file("exceptions.yaml", exceptions)] : []),
      ...(requester ? ["-u", file("user.yaml", [user])] : []),
      ...["-f", file("values.yaml", [values]), "--policy-report", "--output-format", "json"],
      ...(goesOn ? ["--continue-on-fail"] : []),
    ];
    // Collecting garbage would be most of its work.
    const env = { ...process.env, GOGC: "off", GOMEMLIMIT: "1GiB" };
    const options = { cwd: folder, env, encoding: "utf8", maxBuffer: 1 << 29 } as const;
    const ran = spawnSync("unshare", ["--net", program("kyverno"), ...args], options);
    if (ran.error || ran.stderr.startsWith("unshare:")) throw ran.error ?? new Error(ran.stderr);
    if (ran.signal) throw new Error(`the oracle was ended by ${ran.signal}`);
    return { stdout: ran.stdout, stderr: ran.stderr };
  } finally {
    rmSync(folder, { recursive: true });
  }
}

function read(batch: Batch, stdout: string): Map<string, Answer> {
  const found = new Map(batch.cases.map(({ name }) => [name, new Map<string, Observation>()]));
  const legacy = new Set(batch.cases.filter(({ policy }) => policy.kind === "ClusterPolicy").map(({ name }) => name));
  const at = (policy: string, key: string): Observation => observationOf(found.get(policy) ?? new Map(), key);
  for (const [report] of stdout.matchAll(/\{"kind":"\w*Report".*/g)) {
    for (const result of objectsAt(JSON.parse(report) as Json, "results")) {
      const text = (key: string): string => stringAt(result, key) ?? "";
      // A CEL policy has no rules, though its result may name the step that gave it.
      const rule = legacy.has(text("policy")) ? text("rule") : "";
      for (const { kind, name } of objectsAt(result, "resources"))
        at(text("policy"), `${kind}/${name}`).results[rule] = {
          status: text("result"),
          message: text("message"),
        };
    }
  }
  const printed = /^policy (\S+) applied to [^/\n]*\/(\S+):\n([\s\S]*?)\n---/gm;
  for (const [, policy = "", key = "", yaml = ""] of stdout.matchAll(printed)) {
    const object = parseYaml(yaml);
    const { objects } = at(policy, key);
    // The result of a MutatingPolicy can be printed twice.
    if (isObject(object) && object.kind && !objects.some((each) => jsonEquals(each, object))) objects.push(object);
  }
  const answers = new Map<string, Answer>(found);
  for (const [, name = ""] of stdout.matchAll(/^\d+\. (\S+)$/gm)) answers.set(name, { refused: "skipped as invalid" });
  return answers;
}

/** The Kyverno CLI's answers, by case. One policy can end a whole run, so a run without a report is halved. */
async function ask(batch: Batch): Promise<Map<string, Answer>> {
  const { stdout, stderr } = await remembered([program("kyverno"), batch], () => run(batch, true));
  const { cases } = batch;
  const isBroken = /^(?:panic|Error: (?!exit as))/m.test(stderr) || !/Report"|Policies Skipped/.test(stdout);
  if (!isBroken) return read(batch, stdout);
  if (cases.length > 1) {
    console.error(`halving a batch of ${cases.length}: ${stderr.slice(0, 300)}`);
    const halves = [cases.slice(0, cases.length >> 1), cases.slice(cases.length >> 1)];
    const answers = await Promise.all(halves.map((half) => ask({ ...batch, cases: half })));
    return new Map(answers.flatMap((each) => [...each]));
  }
  // Told to go on, the CLI does not say that a policy failed to compile.
  const stopped = async (): Promise<string> =>
    (await remembered([program("kyverno"), batch, "stop"], () => run(batch, false))).stderr;
  const reason = (stderr || stdout || (await stopped())).slice(0, 1500);
  return new Map(cases.map(({ name }) => [name, /^panic/m.test(stderr) ? { crashed: reason } : { refused: reason }]));
}

export const KYVERNO_CLI: Oracle = { ask };
