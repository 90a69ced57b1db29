import { hasOwedRequests, kyvernosPending, predecessorLease, standingOfKyverno } from "../../cluster/handover.ts";
import { LABELS, predecessorOf, type RoleName } from "../../names.ts";
import type { Check, Subject } from "./check.ts";

const WORK: Readonly<Record<RoleName, string>> = {
  admission: "mutation",
  background: "generation",
  reports: "reports",
  cleanup: "cleanup",
  images: "node images",
};

/** Which work is still, or again, Kyverno's or Eraser's. */
export async function checkHandover({ client, names }: Subject, roles: readonly RoleName[]): Promise<Check> {
  const topic = "handover";
  const { mutation, triggers, isEstablished } = await standingOfKyverno(client);
  if (triggers === "silent")
    return {
      topic,
      state: "problem",
      text: "Kyverno's webhooks are registered, but it does not run, so requests that need a mutation are refused",
      cure: "start Kyverno, or if it is uninstalled: keelson init --adopt",
    };
  const isReturning =
    triggers === "serving" && roles.includes("background") && (await predecessorLease(client, "background"));
  if (isReturning && (!isEstablished || (await hasOwedRequests(client, names))))
    return {
      topic,
      state: "note",
      text: "Kyverno runs, and Keelson still serves the triggers that it may have missed",
      cure: `wait, and if some stay, mend or delete them: kubectl get updaterequests -n ${names.namespace} -l ${LABELS.spare}!=true`,
    };
  const theirs: string[] = [];
  for (const role of roles) {
    const isHeld = role === "admission" ? mutation === "serving" : await predecessorLease(client, role);
    if (isHeld && (role !== "background" || triggers === "serving"))
      theirs.push(`${WORK[role]} (${predecessorOf(role).product})`);
  }
  if (theirs.length === 0 && roles.includes("background") && !(await kyvernosPending(client).next()).done)
    return { topic, state: "note", text: "Keelson is taking over Kyverno's pending UpdateRequests" };
  return theirs.length === 0
    ? { topic, state: "ok", text: "Keelson does all the work" }
    : { topic, state: "note", text: `Keelson validates, and still leaves to others: ${theirs.join(", ")}` };
}
