import { readFileSync } from "node:fs";
import { setTimeout as pause } from "node:timers/promises";
import { type JsonObject, objectAt } from "../../src/values/json.ts";
import { refusalOf } from "../../test/support/admission.ts";
import type { ControlPlane } from "../../test/support/control-plane.ts";
import type { Server } from "../../test/support/keelson.ts";
import { manifests } from "./workload.ts";

/** Varied Pods from the standard workload: its Pods and its controllers' templates, less those that no API server accepts. */
export async function workloadPods(plane: ControlPlane, count: number): Promise<JsonObject[]> {
  const podOf = ({ metadata, spec = {} }: JsonObject, i: number): JsonObject => ({
    apiVersion: "v1",
    kind: "Pod",
    metadata: { labels: objectAt(metadata, "labels") ?? {}, name: `pod-${i}`, namespace: "default" },
    spec,
  });
  const valid: JsonObject[] = [];
  for (const manifest of manifests(500)) {
    const template =
      objectAt(manifest, "spec", "jobTemplate", "spec", "template") ??
      objectAt(manifest, "spec", "template") ??
      manifest;
    if ((await refusalOf(plane, podOf(template, 0))) === "") valid.push(template);
  }
  return Array.from({ length: count }, (_, i) => podOf(valid[i % valid.length] ?? {}, i));
}

/** A process's resident memory in MB: now, or at its peak. */
export function memoryMb(pid: number | undefined, which: "VmRSS" | "VmHWM"): number {
  return Number(new RegExp(`${which}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) / 1024;
}

/** The processor time that a process has used. Linux counts it in hundredths of a second. */
export function cpuSeconds(pid: number | undefined): number {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8")
    .replace(/^.*\) /, "")
    .split(" ");
  return (Number(fields[11]) + Number(fields[12])) / 100;
}

/** Waits until a process has used next to no processor time for a fifth of a second. */
export async function untilIdle(pid: number | undefined): Promise<void> {
  for (let before = Number.NEGATIVE_INFINITY; cpuSeconds(pid) - before > 0.015; await pause(200))
    before = cpuSeconds(pid);
}

export function median(values: readonly number[]): number {
  return [...values].sort((a, b) => a - b)[Math.floor(values.length / 2)] ?? Number.NaN;
}

/** Prints a Markdown table row, and fails the run if its target is missed. */
export function printRow(work: string, measured: string, target: string, holds: boolean): void {
  console.log(`| ${work} | ${measured} | ${target} | ${holds ? "holds" : "missed"} |`);
  if (!holds) process.exitCode = 1;
}

export function printHeading(): void {
  console.log("| work | measured | target | |\n|---|---|---|---|");
}

/** The sum of a counter's series. */
export async function counterOf(server: Server, name: string): Promise<number> {
  const lines = (await server.metrics()).split("\n").filter((line) => line.startsWith(name));
  return lines.reduce((sum, line) => sum + Number(line.slice(line.lastIndexOf(" "))), 0);
}

export function droppedEvents(server: Server): Promise<number> {
  return counterOf(server, "kyverno_events_dropped_total");
}

export function createsBy(server: Server): Promise<number> {
  return counterOf(server, 'kyverno_client_queries_total{operation="POST"}');
}
