// npm run bench [-- NAME...]: each benchmark measures Keelson beside its peer or floor, and prints its table.
// With `--against OTHER/dist/keelson.js [--quick]`, another build of Keelson takes the peer's place.
import { readdirSync, statSync } from "node:fs";
import { cpus } from "node:os";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import type { Comparison } from "./support/rounds.ts";

interface Benchmark {
  run(): Promise<void>;
  compareBuilds?(comparison: Comparison): Promise<void>;
}

const DEFAULT = ["cli", "admission", "creates", "start"];

function refuse(problem: string): never {
  console.error(problem);
  process.exit(2);
}

function readArguments(): { names: readonly string[]; against?: string; quick: boolean } {
  try {
    const { positionals, values } = parseArgs({
      allowPositionals: true,
      options: { against: { type: "string" }, quick: { type: "boolean", default: false } },
    });
    // npm runs a script in the package's folder, wherever it was called from.
    const against = values.against === undefined ? undefined : resolve(process.env.INIT_CWD ?? "", values.against);
    return { names: positionals.length > 0 ? positionals : DEFAULT, against, quick: values.quick };
  } catch (error) {
    return refuse(error instanceof Error ? error.message : String(error));
  }
}

const { names, against, quick } = readArguments();
if (quick && !against) refuse("--quick goes with --against");
if (against && !statSync(against, { throwIfNoEntry: false })?.isFile())
  refuse(`${against} is not a file: name the other build's dist/keelson.js`);

const known = readdirSync(import.meta.dirname)
  .filter((file) => file.endsWith(".ts") && file !== "main.ts")
  .map((file) => file.slice(0, -".ts".length));
const work = new Map<string, () => Promise<void>>();
for (const name of names) {
  if (!known.includes(name)) refuse(`no benchmark is named ${name}: use any of ${known.join(", ")}`);
  const { run, compareBuilds } = (await import(`./${name}.ts`)) as Benchmark;
  if (!against) work.set(name, run);
  else if (compareBuilds) work.set(name, () => compareBuilds({ against, quick }));
  else refuse(`${name} cannot compare two builds`);
}

const extraCertificates = process.env.NODE_EXTRA_CA_CERTS ? "set" : "not set";
console.log(
  `Node.js ${process.versions.node}, ${cpus().length} x ${cpus()[0]?.model}, NODE_EXTRA_CA_CERTS ${extraCertificates}`,
);
for (const [name, run] of work) {
  console.log(`\n## ${name}\n`);
  await run();
}
