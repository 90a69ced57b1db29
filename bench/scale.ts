// The first scan of 100,000 Pods, beside that of 10,000.
import { printTimed } from "./support/cpu-split.ts";
import { costs, printPairHeading, printPairs } from "./support/rounds.ts";
import { type FirstScan, firstScan, withPods } from "./support/scanning.ts";

/** Without Events, since the share that is dropped would differ with the size. */
function scanOf(count: number): Promise<FirstScan> {
  // With reports in its cache, the API server would need tens of gigabytes.
  return withPods(count, (plane) => firstScan(plane, count, ["--omit-events=PolicyViolation"]), [
    "--watch-cache-sizes=policyreports.wgpolicyk8s.io#0",
  ]);
}

export async function run(): Promise<void> {
  const small = await scanOf(10_000);
  const samples = [[await scanOf(100_000), small] as const];
  printPairHeading();
  printTimed("the first scan of 100,000 Pods, beside 10,000", samples, 11);
  printPairs("the same: peak memory", "MB", samples, ({ peakMb }) => peakMb, costs(2));
}
