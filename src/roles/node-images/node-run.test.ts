import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { DETAILS_PREFIX, formatOutcome, parseDetails } from "../../node-agent/messages.ts";
import { nodeRunOf } from "./node-run.ts";

test("details that the kubelet cuts short beside sidecars are taken from the log, and the counts hold", () => {
  const candidates = Array.from({ length: 60 }, (_, i) => createHash("sha256").update(`${i}`).digest("hex"));
  const { message, line } = formatOutcome({ removed: 2 }, { candidates });
  const runWith = (kept) =>
    nodeRunOf({ status: { containerStatuses: [{ name: "remover", state: { terminated: { message: kept } } }] } });
  expect(runWith(message)).toMatchObject({ details: [expect.any(String)], detailedLogs: [] });
  for (const length of [2048, message.length - 1])
    expect(runWith(message.slice(0, length))).toMatchObject({
      summary: { removed: 2 },
      details: [],
      detailedLogs: ["remover"],
    });
  expect(parseDetails(line.slice(DETAILS_PREFIX.length)).candidates).toEqual(candidates);
});
