// The offline commands beside the Kyverno CLI, conftest or another build, on the standard workload.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Dialect } from "../src/engine/kinds.ts";
import { filesAt } from "../src/manifests/files.ts";
import { type JsonObject, objectsAt } from "../src/values/json.ts";
import { KEELSON } from "../test/support/keelson.ts";
import { program } from "../test/support/programs.ts";
import {
  alternate,
  type Comparison,
  costs,
  faster,
  type Pair,
  printPairHeading,
  printPairs,
} from "./support/rounds.ts";
import { libraryFolder, manifestsYaml, podSecurityYaml } from "./support/workload.ts";

const REPORT = ["--policy-report", "--output-format", "json"];
const SLOW_ROUNDS = 3;
const scratch = mkdtempSync(join(tmpdir(), "keelson-bench-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

interface Measurement {
  readonly seconds: number;
  readonly megabytes: number;
  readonly output: string;
}

/** Node.js cannot read a child's peak memory. */
const MEASURE = `import os, subprocess, sys, time
started = time.perf_counter()
usage = os.wait4(subprocess.Popen(sys.argv[2:], stdout=open(sys.argv[1], "w"), stderr=subprocess.DEVNULL).pid, 0)[2]
print(time.perf_counter() - started, usage.ru_maxrss / 1024)`;

type Command = readonly string[];

function measure(command: Command): Measurement {
  const file = join(scratch, "output");
  const printed = execFileSync("python3", ["-c", MEASURE, file, ...command], { encoding: "utf8" });
  const [seconds = 0, megabytes = 0] = printed.split(" ").map(Number);
  return { seconds, megabytes, output: readFileSync(file, "utf8") };
}

const keelson = (...args: Command): Command => [process.execPath, KEELSON, ...args];
const peer = (name: string, ...args: Command): Command => ["unshare", "--net", program(name), ...args];
const timeOf = ({ seconds }: Measurement): number => seconds;
const memoryOf = ({ megabytes }: Measurement): number => megabytes;

/** Every run of both must have the same outcome. A peer that takes long has no round to warm up. */
function compare(
  commands: Pair<Command>,
  rounds: number,
  outcomeOf: (measurement: Measurement, command: Command) => readonly string[],
): Promise<Pair<Measurement>[]> {
  let expected: readonly string[] | undefined;
  const checked = (command: Command): Measurement => {
    const measurement = measure(command);
    const found = outcomeOf(measurement, command);
    expected ??= found;
    assert.ok(found.length > 0, `no results from ${command.join(" ")}`);
    assert.deepEqual(found, expected);
    return { ...measurement, output: "" };
  };
  return alternate(commands, rounds, checked, rounds > SLOW_ROUNDS ? 1 : 0);
}

function written(name: string, text: string): string {
  const path = join(scratch, `${name}.yaml`);
  writeFileSync(path, text);
  return path;
}

const policyFile = (dialect: Dialect): string => written(dialect, podSecurityYaml(dialect));
const manifestFile = (count: number): string => written(`manifests-${count}`, manifestsYaml(count));

function librarySuites(): string[] {
  const files = filesAt(libraryFolder(), { accepts: (name) => name === "kyverno-test.yaml", entersHidden: true });
  return files.map(({ path }) => dirname(path));
}

function resultsIn({ output }: Measurement): JsonObject[] {
  return output
    .split("\n")
    .filter((line) => line.startsWith("{"))
    .flatMap((line) => objectsAt(JSON.parse(line), "results"));
}

function verdicts(measurement: Measurement): string[] {
  return resultsIn(measurement)
    .map((result) => [result.policy, result.rule, objectsAt(result, "resources")[0]?.name, result.result].join(" "))
    .sort();
}

/** Each pair of a resource and a policy that it fails, from conftest's report or Keelson's. */
function failures(measurement: Measurement): string[] {
  const found = measurement.output.startsWith("[")
    ? objectsAt(JSON.parse(measurement.output)).flatMap((file) =>
        objectsAt(file, "failures").map(({ msg }) => String(msg)),
      )
    : resultsIn(measurement)
        .filter(({ result }) => result === "fail")
        .map((result) => `${objectsAt(result, "resources")[0]?.name} ${result.policy}`);
  return [...new Set(found)].sort();
}

function besideKyverno(rounds: number, policies: string, resources: string): Promise<Pair<Measurement>[]> {
  const args = ["apply", policies, "-r", resources, ...REPORT];
  return compare([keelson(...args), peer("kyverno", ...args)], rounds, verdicts);
}

/** Kyverno stops at the first suite that it cannot load, so it is first asked which it can. */
function loadableSuites(): string[] {
  let folders = librarySuites();
  for (let rest = folders; rest.length > 0; ) {
    const { output } = measure(peer("kyverno", "test", ...rest));
    if (output.includes("Test Summary")) break;
    const reached = [...output.matchAll(/^Loading test .*?\( (.*) \)/gm)].map((match) => dirname(match[1] ?? ""));
    assert.ok(reached.length > 0, `Kyverno ran no suite: ${output.slice(0, 500)}`);
    folders = folders.filter((folder) => folder !== reached.at(-1));
    rest = rest.filter((folder) => !reached.includes(folder));
  }
  return folders;
}

async function measureSuites(): Promise<void> {
  const folders = loadableSuites();
  const ours = keelson("test", ...folders);
  // The peer is older than the library, so it fails a few.
  const ranAll = ({ output }: Measurement, command: Command): string[] =>
    output.match(command === ours ? /Test Summary(?=: \d+ tests passed and 0 tests failed)/g : /Test Summary/g) ?? [];
  const samples = await compare([ours, peer("kyverno", "test", ...folders)], SLOW_ROUNDS, ranAll);
  printPairs(
    `\`test\`, ${folders.length} of the library's ${librarySuites().length} suites`,
    "s",
    samples,
    timeOf,
    faster(30),
  );
}

async function measureGrowth(policies: string, many: string): Promise<void> {
  const text = readFileSync(many, "utf8");
  const most = written(
    "most",
    Array.from({ length: 10 }, (_, copy) => text.replaceAll("work-", `work${copy}-`)).join("---\n"),
  );
  const samples = await alternate(
    [most, many],
    SLOW_ROUNDS,
    (file) => measure(keelson("apply", policies, "-r", file)),
    0,
  );
  const passes = ({ output }: Measurement): number => Number(/^pass: (\d+)/m.exec(output)?.[1]);
  for (const [large, small] of samples) assert.ok(passes(large) === 10 * passes(small), "both runs reach their totals");
  printPairs("`apply`, 100,000 manifests, default output, beside 10,000", "s", samples, timeOf, costs(11));
  printPairs("the same: peak memory", "MB", samples, memoryOf);
}

export async function run(): Promise<void> {
  const [legacy, cel] = [policyFile("legacy"), policyFile("cel")];
  const [one, hundred, many] = [manifestFile(1), manifestFile(100), manifestFile(10_000)];
  printPairHeading();
  printPairs("`apply`, legacy, 1 manifest", "s", await besideKyverno(21, legacy, one), timeOf, faster(8));
  printPairs("`apply`, CEL, 100 manifests", "s", await besideKyverno(SLOW_ROUNDS, cel, hundred), timeOf, faster(150));
  const large = await besideKyverno(SLOW_ROUNDS, legacy, many);
  printPairs("`apply`, legacy, 10,000 manifests", "s", large, timeOf, faster(150));
  const underLimit = { text: "under 200 MB", holds: () => large.every(([ours]) => ours.megabytes < 200) };
  printPairs("the same: peak memory", "MB", large, memoryOf, { ...costs(), target: underLimit });

  const rego = fileURLToPath(new URL("support/rego", import.meta.url));
  const conftest = peer("conftest", "test", "--policy", rego, "--output", "json", many);
  const ours = keelson("apply", legacy, "-r", many, ...REPORT);
  printPairs(
    "the same, beside conftest",
    "s",
    await compare([ours, conftest], SLOW_ROUNDS, failures),
    timeOf,
    faster(30),
  );
  const dialects = await alternate([cel, legacy], 7, (policies) => {
    const measurement = measure(keelson("apply", policies, "-r", many, ...REPORT));
    assert.match(measurement.output.slice(-200), /"summary":/);
    return { ...measurement, output: "" };
  });
  printPairs("`apply`, CEL, 10,000 manifests, beside legacy", "s", dialects, timeOf, costs(1.5));
  await measureGrowth(legacy, many);
  await measureSuites();
}

/** The verdicts of a report, or else the line of totals. */
function outcome(measurement: Measurement): string[] {
  return measurement.output.startsWith("{")
    ? verdicts(measurement)
    : (measurement.output.match(/^(?:pass: \d+, fail|Test Summary): .*/gm) ?? []);
}

export async function compareBuilds({ against, quick }: Comparison): Promise<void> {
  const [count, shortRounds, longRounds] = quick ? [20, 1, 1] : [10_000, 41, 11];
  const [legacy, cel, one, many] = [policyFile("legacy"), policyFile("cel"), manifestFile(1), manifestFile(count)];
  const suites = librarySuites().slice(0, quick ? 3 : undefined);
  const size = `${count.toLocaleString("en")} manifests`;
  const cases: [work: string, args: string[], rounds: number][] = [
    ["`apply`, legacy, 1 manifest", ["apply", legacy, "-r", one, ...REPORT], shortRounds],
    ["`apply`, CEL, 1 manifest", ["apply", cel, "-r", one, ...REPORT], shortRounds],
    [`\`apply\`, legacy, ${size}`, ["apply", legacy, "-r", many, ...REPORT], longRounds],
    [`\`apply\`, CEL, ${size}`, ["apply", cel, "-r", many, ...REPORT], longRounds],
    [`\`apply\`, legacy, ${size}, default output`, ["apply", legacy, "-r", many], longRounds],
    [`\`test\`, ${suites.length} of the library's suites`, ["test", ...suites], longRounds],
  ];
  printPairHeading("the other build");
  for (const [work, args, rounds] of cases) {
    const samples = await compare([keelson(...args), [process.execPath, against, ...args]], rounds, outcome);
    printPairs(`${work}: time`, "s", samples, timeOf);
    printPairs("the same: peak memory", "MB", samples, memoryOf);
  }
}
