// Runs seeded workloads under seeded faults. CONTRIBUTING.md says what is checked.
import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { sharePorts } from "../support/process.ts";
import { startStage, Trial, type Verdict } from "./trial.ts";

const { values: flags } = parseArgs({
  options: {
    seed: { type: "string", default: "1" },
    count: { type: "string", default: "3" },
    steps: { type: "string", default: "6" },
    jobs: { type: "string", default: "1" },
    keelson: { type: "string" },
  },
});

function wholeNumber(flag: "seed" | "count" | "steps" | "jobs"): number {
  if (!/^[1-9]\d*$/.test(flags[flag])) throw new Error(`--${flag} takes a whole number above 0`);
  return Number(flags[flag]);
}

function explain(seed: number, { problems, schedule, requests, logs }: Verdict): string {
  const folder = mkdtempSync(join(tmpdir(), `keelson-faults-${seed}-`));
  writeFileSync(join(folder, "requests.log"), requests.join("\n"));
  for (const [index, log] of logs.entries()) writeFileSync(join(folder, `replica-${index}.log`), log);
  const indented = (lines: readonly string[]): string[] => lines.map((line) => `  ${line}`);
  return [
    ...indented(problems),
    "Its faults:",
    ...indented(schedule),
    `Its logs are in ${folder}. To run it again: npm run test:faults -- --seed ${seed} --count 1 --steps ${flags.steps}`,
  ].join("\n");
}

const options = { steps: wholeNumber("steps"), binary: flags.keelson && resolve(flags.keelson) };
const seeds = Array.from({ length: wholeNumber("count") }, (_, index) => wholeNumber("seed") + index);
const jobs = Math.min(wholeNumber("jobs"), seeds.length);

async function runSeeds(own: readonly number[]): Promise<void> {
  const plane = await startStage();
  for (const seed of own) {
    const startedMs = Date.now();
    const verdict = await new Trial(plane, seed, options).run();
    const outcome = verdict.problems.length > 0 ? `FAILED\n${explain(seed, verdict)}` : "passed";
    console.log(`seed ${seed} (${Math.round((Date.now() - startedMs) / 1000)} s): ${outcome}`);
    if (verdict.problems.length === 0) process.send?.("passed");
  }
  await plane.stop();
}

// Each job is a process, since one that relays for several clusters falls behind and so becomes a fault that never ends.
if (process.env.FAULTS_JOB === undefined) {
  let passed = 0;
  const children = Array.from({ length: jobs }, (_, job) =>
    fork(import.meta.filename, process.argv.slice(2), { env: { ...process.env, FAULTS_JOB: String(job) } }),
  );
  for (const child of children) child.on("message", () => passed++);
  await Promise.all(children.map((child) => once(child, "close")));
  console.log(`${passed} of ${seeds.length} seeds passed`);
  process.exitCode = passed < seeds.length ? 1 : 0;
} else {
  const job = Number(process.env.FAULTS_JOB);
  sharePorts(job, jobs);
  await runSeeds(seeds.filter((_, index) => index % jobs === job));
}
