import type { Installation } from "../cluster/installation.ts";
import { findSenior } from "../cluster/rivals.ts";
import { takeTurns } from "../cluster/turns.ts";
import type { RoleName } from "../names.ts";
import type { Role } from "../roles/role.ts";
import { untilAborted } from "../support/timer.ts";

type Deps = Pick<Installation, "client" | "names" | "log" | "informers" | "handover">;

/**
 * Runs a role's leader for one term. Of two installations, the one whose Lease is older does a role's work. In a
 * handover, Kyverno and Eraser come before both.
 */
export async function leadRole(deps: Deps, name: RoleName, role: Role, term: AbortSignal): Promise<void> {
  // Each installation registers webhooks of its own.
  if (name === "admission" || !role.lead) return leadWhenCurrent(deps, role, term);
  const { client, names, log, handover } = deps;
  await takeTurns(
    log,
    {
      holder: async (signal) => (await handover?.holderOf(name)) ?? findSenior(client, names, name, signal),
      turn(holder, signal) {
        if (!holder) return leadWhenCurrent(deps, role, signal);
        log.warn({ role: name, lease: holder }, "standing by: an older installation runs this role");
        return role.standBy?.(signal);
      },
    },
    term,
  );
}

/** This replica's caches may be behind the last leader's, whose work it would then undo. */
async function leadWhenCurrent({ informers }: Deps, role: Role, signal: AbortSignal): Promise<void> {
  await Promise.race([informers.catchUp(), untilAborted(signal)]);
  if (!signal.aborted) await role.lead?.(signal);
}
