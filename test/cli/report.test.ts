import { afterAll, expect, test } from "vitest";
import { keelson } from "../golden/support.ts";
import { ApiServer } from "../support/api-server.ts";

// Whoever may write a report chooses these texts. A right-to-left override would show the rest of a line backwards.
const api = await new ApiServer().start([
  { apiVersion: "v1", kind: "Namespace", metadata: { name: "clean" } },
  {
    apiVersion: "wgpolicyk8s.io/v1alpha2",
    kind: "PolicyReport",
    metadata: { name: "web", namespace: "shop" },
    scope: { kind: "Pod", name: "web\u2066", namespace: "shop\u200f" },
    results: [
      { policy: "team\u202e", rule: "label\u061c", result: "fail", message: "first\nsecond \u202essap\u001b[2K" },
      { policy: "other", result: 7, message: { text: "no text" }, resources: "none" },
      "no result",
    ],
  },
]);
afterAll(() => api.stop());

const report = (...flags) => keelson(["report", "--kubeconfig", api.kubeconfig, ...flags]);

test.each([["--details"], ["--output-format=text"]])("report %s shows control characters as escapes", async (flag) => {
  const { stdout } = await report(flag);
  expect(stdout).toContain("Pod shop\\u200f/web\\u2066");
  expect(stdout).toContain("team\\u202e/label\\u061c: first second \\u202essap\\u001b[2K\n");
  expect(stdout.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
});

test("the summary's tables show them as escapes too", async () => {
  const { stdout } = await report();
  expect(stdout).toMatch(/^team\\u202e +0 +1 /m);
  expect(stdout).toMatch(/^shop\\u200f +0 +1 /m);
});

test("a field of the wrong type reads as empty, and an unknown result as skip", async () => {
  const { stdout, exit } = await report("-o", "json", "--details", "-p", "other");
  expect(JSON.parse(stdout).results).toMatchObject([{ policy: "other", result: "skip", message: "", kind: "Pod" }]);
  expect(exit).toBe(0);
});

test.each(["csv", "junit", "json", "yaml", "sarif"])(
  "report --output-format %s holds no raw control character",
  async (format) => {
    const { stdout } = await report("--output-format", format);
    expect(stdout).toContain("ssap");
    expect(stdout.replace(/[\r\n]/g, "")).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
  },
);

test("a namespace that does not exist is named, and one without reports is not", async () => {
  const { stdout, stderr, exit } = await report("-n", "shop,clean,shpo", "-o", "json");
  expect(stderr.trim().split("\n")).toEqual([
    expect.stringContaining("--namespace shpo: the cluster has no such namespace"),
  ]);
  expect([exit, JSON.parse(stdout).reports]).toEqual([0, 0]);
});

test("a wildcard beside it does not hide a missing namespace", async () => {
  expect((await report("-n", "sh*,nope")).stderr).toContain("--namespace nope: the cluster has no such namespace");
});

test.each(["--namespace", "--policy", "--result"])("an empty %s is refused", async (flag) => {
  expect(await report(flag, "")).toMatchObject({ exit: 2, stderr: expect.stringContaining(`${flag} is empty`) });
});
