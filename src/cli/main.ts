import { readdirSync } from "node:fs";
import { join } from "node:path";
import { CommanderError } from "commander";
import { printProblems } from "../output/terminal.ts";
import { EXIT_BAD_INPUT, EXIT_CLEAN, problemsIn } from "../support/exit.ts";
import type { Command } from "./command.ts";
import * as ownLoader from "./load-bundle.ts";
import { parseCommandLine } from "./parser.ts";
import { programOf } from "./program.ts";

/** The launcher passes its own, since this bundle's copy does not know whether the launcher is filling a code cache. */
type Loader = typeof ownLoader;

const SHORT_LIVED = ["apply", "check", "test", "explain", "lint"];
const commandFolder = join(__dirname, "commands");

/** Only the requested command's bundle, or else all of them, for help, suggestions and completion. */
function loadCommands({ loadBundle }: Loader, requested = ""): Command[] {
  const files = readdirSync(commandFolder).filter((file) => file.endsWith(".js"));
  const own = files.filter((file) => file === `${requested}.js`);
  const load = SHORT_LIVED.includes(requested) ? loadBundle : require;
  return (own.length > 0 ? own : files).map(
    (file) => (load(join(commandFolder, file)) as { readonly command: Command }).command,
  );
}

function exitCodeOf(error: unknown): number {
  // Commander has already printed its own message.
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT_CLEAN : EXIT_BAD_INPUT;
  const problems = problemsIn(error);
  if (problems)
    printProblems(problems.map((each) => (each.name === "UsageError" ? new Error(`keelson: ${each.message}`) : each)));
  else if (error instanceof Error && "syscall" in error) process.stderr.write(`keelson: ${error.message}\n`);
  else process.stderr.write(`keelson: ${error instanceof Error ? error.stack : error}\n`);
  return EXIT_BAD_INPUT;
}

process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  // A reader such as `head` may leave early. The exit code still tells the verdict.
  if (error.code !== "EPIPE") throw error;
});

async function main(loader: Loader, args: readonly string[]): Promise<void> {
  const work = parseCommandLine(programOf(loadCommands(loader, args[0])), args);
  if (SHORT_LIVED.includes(args[0] ?? "")) loader.tuneForShortRun();
  await work();
}

/** Node.js exits 0 once nothing is left to wait for, even if the command never reached its verdict. */
function abandoned(): void {
  process.stderr.write("keelson: the command stopped before it had finished\n");
  process.exitCode = EXIT_BAD_INPUT;
}

export function start(loader: Loader): void {
  process.once("beforeExit", abandoned);
  main(loader, process.argv.slice(2))
    .catch((error: unknown) => {
      process.exitCode = exitCodeOf(error);
    })
    .finally(() => process.off("beforeExit", abandoned));
}

if (require.main === module) start(ownLoader);
