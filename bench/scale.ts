// The first scan of 100,000 Pods, beside that of 10,000.
import { costs, printPairHeading, printPairs } from "./support/rounds.ts";
import { type FirstScan, firstScan, withPods } from "./support/scanning.ts";

/** Without Events, since the share that is dropped would differ with the size. */
function scanOf(count: number): Promise<FirstScan> {
  // With its cache, the API server would need tens of gigabytes for the reports.
  return withPods(count, (plane) => firstScan(plane, count, ["--omit-events=PolicyViolation"]), [
    "--watch-cache=false",
  ]);
}

export async function run(): Promise<void> {
  const small = await scanOf(10_000);
  const samples = [[await scanOf(100_000), small] as const];
  printPairHeading();
  printPairs("the first scan of 100,000 Pods, beside 10,000", "s", samples, ({ seconds }) => seconds, costs(11));
  printPairs("the same: peak memory", "MB", samples, ({ peakMb }) => peakMb, costs(2));
}
