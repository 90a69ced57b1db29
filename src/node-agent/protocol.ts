/** What the controller and the containers on a node agree on. The paths are Eraser's, which custom scanners rely on. */

export const STAGES = ["collector", "scanner", "remover"] as const;
export type NodeStage = (typeof STAGES)[number];

export const CRI_SOCKET = "/run/cri/cri.sock";
export const SHARED_FOLDER = "/run/eraser.sh/shared-data";
export const RUNTIME_VARIABLE = "ERASER_RUNTIME_NAME";
export const PULL_SECRETS_FOLDER = "/run/keelson.dev/pull-secrets";
/** On the node, and in the containers that use it. */
export const STATE_FOLDER = "/var/lib/keelson";

export const LOG_LEVELS = ["debug", "info", "warn", "error"] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

/** A container exits with this when it ends only because another one died, whose message has the cause. */
export const EXIT_PEER_DIED = 3;

/** What a container that succeeded leaves as its termination message, in JSON. */
export interface StageSummary {
  readonly removed?: number;
  readonly bytes?: number;
  readonly vulnerable?: number;
  readonly scanned?: number;
}
