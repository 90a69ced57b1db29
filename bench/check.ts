// `check` beside `apply`, on plain manifests.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { stringifyYaml } from "../src/values/yaml.ts";
import { KEELSON } from "../test/support/keelson.ts";
import { alternate, costs, printPairHeading, printPairs } from "./support/rounds.ts";
import { manifests, podSecurityYaml } from "./support/workload.ts";

const COUNT = 10_000;
const ROUNDS = 5;

function timed(folder: string, args: readonly string[]): { readonly seconds: number; readonly results: number } {
  const started = performance.now();
  const { stdout } = spawnSync(process.execPath, [KEELSON, ...args], {
    cwd: folder,
    encoding: "utf8",
    maxBuffer: 1 << 28,
  });
  const seconds = (performance.now() - started) / 1000;
  const totals = /^pass: \d+.*/m.exec(stdout)?.[0].match(/\d+/g) ?? [];
  return { seconds, results: totals.reduce((sum, count) => sum + Number(count), 0) };
}

export async function run(): Promise<void> {
  const texts = manifests(COUNT).map((object) => stringifyYaml(object));
  printPairHeading();
  for (const files of [[texts.join("---\n")], texts]) {
    const folder = mkdtempSync(join(tmpdir(), "keelson-bench-"));
    try {
      mkdirSync(join(folder, "manifests"));
      writeFileSync(join(folder, "policies.yaml"), podSecurityYaml("legacy"));
      for (const [index, text] of files.entries()) writeFileSync(join(folder, `manifests/${index}.yaml`), text);
      const samples = await alternate([["check"], ["apply", "policies.yaml", "-r", "manifests"]], ROUNDS, (args) =>
        timed(folder, args),
      );
      // The verdicts differ where a default decides, as a hostPort does under hostNetwork.
      for (const [ours, other] of samples) assert.ok(ours.results > COUNT && ours.results === other.results);
      const work = `\`check\` beside \`apply\`, 10,000 manifests in ${files.length === 1 ? "one file" : "a file each"}`;
      printPairs(work, "s", samples, ({ seconds }) => seconds, costs(1.3));
    } finally {
      rmSync(folder, { recursive: true, force: true });
    }
  }
}
