// Keelson beside a peer, a floor or another build, in rounds that alternate.
import { median } from "./cluster.ts";

export interface Comparison {
  /** The other build's `keelson.js`. */
  readonly against: string;
  /** Tiny sizes, which only show that the benchmark works. */
  readonly quick: boolean;
}

export type Pair<T> = readonly [ours: T, other: T];

/** Measures both in each round. They take turns to go first, so that drift favours neither. */
export async function alternate<Side, Sample>(
  [ours, other]: Pair<Side>,
  rounds: number,
  measure: (side: Side) => Sample | Promise<Sample>,
  warmUps = 1,
): Promise<Pair<Sample>[]> {
  const samples: Pair<Sample>[] = [];
  for (let round = 0; round < warmUps + rounds; round++) {
    const oursLeads = round % 2 === 1;
    const first = await measure(oursLeads ? ours : other);
    const second = await measure(oursLeads ? other : ours);
    if (round >= warmUps) samples.push(oursLeads ? [first, second] : [second, first]);
  }
  return samples;
}

/** How a row states the two costs' ratio, and what it should be. */
export interface Goal {
  readonly ratio: (ours: number, other: number) => number;
  readonly show: (ratio: number) => string;
  readonly target?: { readonly text: string; readonly holds: (ratio: number) => boolean };
}

const times = (ratio: number): string => `${Number(ratio.toPrecision(3))}x`;
const percent = (ratio: number): string => `${(ratio * 100).toFixed(0)}%`;

/** Our cost, as a multiple of the other's. */
export function costs(most?: number): Goal {
  const target = most === undefined ? undefined : { text: `at most ${most}x`, holds: (ratio: number) => ratio <= most };
  return { ratio: (ours, other) => ours / other, show: times, target };
}

/** The other's cost, as a multiple of ours. */
export function faster(least?: number, show = times): Goal {
  const target = least === undefined ? undefined : { text: show(least), holds: (ratio: number) => ratio >= least };
  return { ratio: (ours, other) => other / ours, show, target };
}

/** The floor's cost, as a share of ours. */
export function share(least?: number): Goal {
  return faster(least, percent);
}

export function printPairHeading(other = "beside"): void {
  console.log(`| work | Keelson | ${other} | ratio | spread | target | |\n|---|---|---|---|---|---|---|`);
}

/**
 * The ratio is taken within each round, where both met the same load from the rest of the machine. Its spread is the
 * middle half of the rounds, or all of fewer than four. A missed target fails the run.
 */
export function printPairs<Sample>(
  work: string,
  unit: string,
  samples: readonly Pair<Sample>[],
  costOf: (sample: Sample) => number,
  { ratio, show, target }: Goal = costs(),
): void {
  const sides = ([0, 1] as const).map((side) => median(samples.map((pair) => costOf(pair[side]))));
  const ratios = samples.map(([ours, other]) => ratio(costOf(ours), costOf(other))).sort((a, b) => a - b);
  const quarter = ratios.length >> 2;
  const [low = Number.NaN, high = Number.NaN] = [ratios[quarter], ratios.at(-1 - quarter)];
  const holds = target?.holds(median(ratios));
  const cells = [
    work,
    ...sides.map((cost) => `${Number(cost.toPrecision(3))} ${unit}`),
    show(median(ratios)),
    ratios.length > 1 ? `${show(low)} to ${show(high)}` : "one round",
    target?.text ?? "",
    holds === undefined ? "" : holds ? "holds" : "missed",
  ];
  console.log(`| ${cells.join(" | ")} |`);
  if (holds === false) process.exitCode = 1;
}
