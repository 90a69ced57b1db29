import { expect, test } from "vitest";
import { untilAborted } from "../support/timer.ts";
import { canonicalName } from "./image.ts";
import { createLog } from "./log.ts";
import { parseScannerConfig } from "./scanner-config.ts";
import { scanImages } from "./scanning.ts";
import { NotTheImage } from "./trivy.ts";

const image = (name) => ({ image_id: name, names: [name], digests: [] });

/** Each image's name says how its scan goes. After `fatal`, every scan fails. */
async function toRemove(names, config = "", controls = ["clean"], assignment = {}) {
  let isBroken = false;
  const scanner = {
    prepare: async () => {},
    async scan({ image_id: name }, signal) {
      isBroken ||= name === "fatal";
      if (name === "slow") await untilAborted(signal);
      if (name === "java") throw new NotTheImage("no Java database");
      if (isBroken || name === "bad" || name === "slow") throw new Error("no");
      return { vulnerabilities: name === "vulnerable" ? ["CVE"] : [], isEndOfLife: name === "old" };
    },
  };
  const options = {
    config: parseScannerConfig(config),
    controls: async () => controls.map(image),
    assignment: { verdicts: new Map(), mayScan: true, ...assignment },
    log: createLog("error"),
    signal: new AbortController().signal,
  };
  return (await scanImages(scanner, names.map(image), options)).toRemove.map(({ image_id }) => image_id);
}

const FAILED_TOO = "deleteFailedImages: true\n";

test.each([
  ["vulnerable and end-of-life images go by default", ["clean", "vulnerable", "old", "bad"], "", ["vulnerable", "old"]],
  ["end of life can be allowed", ["old"], "deleteEOLImages: false", []],
  ["an unscannable image goes only when asked", ["bad"], FAILED_TOO, ["bad"]],
  ["and never for want of a database", ["java", "clean"], FAILED_TOO, []],
  ["an image that takes too long has failed", ["slow", "clean"], `${FAILED_TOO}timeout: {perImage: 20ms}`, ["slow"]],
  [
    "images that the total time does not reach stay",
    ["vulnerable", "slow", "old"],
    `${FAILED_TOO}timeout: {total: 200ms}`,
    ["vulnerable"],
  ],
])("%s", async (_name, names, config, expected) => expect(await toRemove(names, config)).toEqual(expected));

test("a node that may not scan keeps what has no verdict, whatever its settings", async () => {
  const assignment = { verdicts: new Map([[canonicalName("known"), "CVE"]]), mayScan: false };
  expect(await toRemove(["known", "vulnerable", "bad"], FAILED_TOO, [], assignment)).toEqual(["known"]);
});

test.each([
  ["no image can be scanned", ["bad", "bad"], ["bad"]],
  ["it breaks halfway", ["vulnerable", "fatal", "clean"], []],
])("G19: the scanner fails, and lists nothing for removal, when %s", (_name, names, controls) =>
  expect(toRemove(names, FAILED_TOO, controls)).rejects.toThrow("the scanner cannot run"),
);

test.each([
  ["vulnerabilities: {severities: [critical]}", "vulnerabilities.severities: expected a list of CRITICAL"],
  ["vulnerabilities: {severity: [CRITICAL]}", "vulnerabilities.severity: unknown field"],
  ['deleteFailedImages: "false"', "deleteFailedImages: expected true or false"],
  ["timeout: {total: 5}", "timeout.total: expected a duration"],
])("%s is refused", (text, problem) => expect(() => parseScannerConfig(text)).toThrow(problem));
