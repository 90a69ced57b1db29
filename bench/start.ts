// From the start of an admission process until it is ready, with 1,000 policies, beside a process that only lists them.
import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import { serveKeelson, startCluster } from "../test/support/keelson.ts";
import { run as runProgram } from "../test/support/process.ts";
import { waitUntil } from "../test/support/wait.ts";
import { installAll } from "./support/admission.ts";
import { unrelatedPolicies } from "./support/policies.ts";
import { alternate, costs, printPairHeading, printPairs } from "./support/rounds.ts";

const COUNT = 1_000;
const ROUNDS = 9;

export async function run(): Promise<void> {
  const plane = await startCluster();
  try {
    // The first replica makes the certificate and writes each policy's status.
    const first = await serveKeelson(plane, { roles: "admission" });
    await installAll(plane, unrelatedPolicies(COUNT));
    await first.daemon.stop();
    const start = async (): Promise<number> => {
      const startedMs = performance.now();
      const server = await serveKeelson(plane, { roles: "admission", waitForReady: false });
      await waitUntil("readiness", server.isReady, { intervalMs: 10 });
      const tookMs = performance.now() - startedMs;
      assert.match(server.daemon.log(), new RegExp(`started policies=${COUNT}`));
      await server.daemon.stop();
      return tookMs;
    };
    const list = async (): Promise<number> => {
      const script = fileURLToPath(new URL("support/bare-list.mjs", import.meta.url));
      const url = `https://127.0.0.1:${plane.port}/apis/kyverno.io/v1/clusterpolicies`;
      const startedMs = performance.now();
      const { stdout } = await runProgram(process.execPath, [script, url, plane.caFile, plane.token]);
      assert.equal(Number(stdout), COUNT);
      return performance.now() - startedMs;
    };
    const samples = await alternate([start, list], ROUNDS, (work) => work());
    printPairHeading();
    printPairs("from start to ready with 1,000 policies, beside listing them", "ms", samples, (ms) => ms, costs(3));
  } finally {
    await plane.stop();
  }
}
