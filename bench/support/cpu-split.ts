// Whose processor time a piece of work took: the control plane's, or that of whoever drove it.
import type { ControlPlane } from "../../test/support/control-plane.ts";
import { cpuSeconds } from "./cluster.ts";
import { costs, type Pair, printPairs } from "./rounds.ts";

export interface CpuSplit {
  readonly controlPlane: number;
  readonly driver: number;
}

export interface Timed extends CpuSplit {
  readonly seconds: number;
}

/** Starts counting. The result gives the seconds used since then. */
export function countCpu(plane: ControlPlane, ...drivers: (number | undefined)[]): () => CpuSplit {
  const total = (pids: readonly (number | undefined)[]): number =>
    pids.reduce<number>((sum, pid) => sum + cpuSeconds(pid), 0);
  const [controlPlane, driver] = [total(plane.pids), total(drivers)];
  return () => ({ controlPlane: total(plane.pids) - controlPlane, driver: total(drivers) - driver });
}

export async function timed(
  plane: ControlPlane,
  driver: number | undefined,
  work: () => Promise<unknown>,
): Promise<Timed> {
  const [startMs, cpu] = [performance.now(), countCpu(plane, driver)];
  await work();
  return { seconds: (performance.now() - startMs) / 1000, ...cpu() };
}

export function printCpuSplit(unit: string, samples: readonly Pair<CpuSplit>[]): void {
  printPairs("the same: CPU of the API server and etcd", unit, samples, ({ controlPlane }) => controlPlane);
  printPairs("the same: own CPU", unit, samples, ({ driver }) => driver);
}

/** The time with its target, then where it went. */
export function printTimed(work: string, samples: readonly Pair<Timed>[], most: number): void {
  printPairs(work, "s", samples, ({ seconds }) => seconds, costs(most));
  printCpuSplit("s", samples);
}
