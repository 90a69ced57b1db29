import type { NodeOptions } from "../../node-agent/options.ts";
import {
  CRI_SOCKET,
  LOG_LEVELS,
  type NodeStage,
  PULL_SECRETS_FOLDER,
  SHARED_FOLDER,
  STATE_FOLDER,
} from "../../node-agent/protocol.ts";
import type { HistoryOptions } from "../../output/image-history.ts";
import { defineCommand, type Group } from "../command.ts";
import { booleanFlag, flag, optionalFlag, repeatedFlag, switchFlag } from "../flag.ts";
import { LOCATING_FLAGS } from "../flags/install.ts";
import { DURATION_MS, NAME, oneOf, PATH, PORT, POSITIVE_NUMBER, text } from "../value.ts";

const STAGE_FLAGS = {
  criSocket: flag("the container runtime's socket", PATH, CRI_SOCKET),
  sharedFolder: flag("where a Pod's containers keep their pipes", PATH, SHARED_FOLDER),
  terminationLog: optionalFlag("a file for the outcome, which the controller reads", PATH),
  enablePprof: booleanFlag("serve CPU and heap profiles on loopback"),
  pprofPort: flag("the port of those profiles", PORT, 6060),
  logLevel: flag("the least level of the lines to print", oneOf("level", LOG_LEVELS), "info"),
};

const EXCLUSION_FLAGS = {
  exclude: repeatedFlag("names, digests and patterns of images that must stay", text("list")),
  exclusionsFile: repeatedFlag('a file of them, as {"excluded": [...]}', PATH),
  minimumAge: optionalFlag("keep an image, unless it is named, for this long after it is first seen", DURATION_MS),
  stateFolder: flag("where the times of first sight are kept", PATH, STATE_FOLDER),
};

function runnerOf(stage: NodeStage): (options: NodeOptions) => Promise<void> {
  return async (options) => {
    const { runStage } = await import("../../node-agent/run.ts");
    await runStage(stage, options);
  };
}

export const command: Group = {
  name: "node",
  description: "remove unused and vulnerable images from this node, or list what runs have removed",
  examples: ["keelson node remove --cri-socket /run/containerd/containerd.sock --images '*' --dry-run"],
  commands: [
    defineCommand({
      name: "collect",
      description: "list the unused images, for the scanner or the remover",
      examples: ["keelson node collect --exclude 'docker.io/library/*' --scan-disabled"],
      flags: { ...STAGE_FLAGS, ...EXCLUSION_FLAGS, scanDisabled: switchFlag("hand the list straight to the remover") },
      run: runnerOf("collector"),
    }),
    defineCommand({
      name: "scan",
      description: "scan the collector's images with Trivy, and list those to remove",
      examples: ["keelson node scan --scanner-config scanner.yaml"],
      flags: {
        ...STAGE_FLAGS,
        scannerConfig: optionalFlag("a file with the scanner's settings", PATH),
        pullSecretsFolder: flag(
          "a folder of Docker configurations, with logins for registries",
          PATH,
          PULL_SECRETS_FOLDER,
        ),
      },
      run: runnerOf("scanner"),
    }),
    defineCommand({
      name: "remove",
      description: "remove images, and say of each why it is removed or kept",
      examples: [
        "keelson node remove --images '*' --exclude 'docker.io/library/*' --dry-run",
        "keelson node remove --images nginx:1.25,redis:6",
      ],
      flags: {
        ...STAGE_FLAGS,
        ...EXCLUSION_FLAGS,
        images: repeatedFlag("names, digests and ids of images, or * for all unused ones", text("list")),
        imagesFile: optionalFlag("a file with a JSON list of them", PATH),
        fromPipe: switchFlag("take the images from the scanner or the collector"),
        dryRun: switchFlag("print what would be removed, and remove nothing"),
      },
      run: runnerOf("remover"),
    }),
    defineCommand({
      name: "history",
      description: "list what the cluster's last runs removed, or would remove, from each node, and why",
      examples: ["keelson node history", "keelson node history --last 1 --node worker-3 -o json"],
      flags: {
        ...LOCATING_FLAGS,
        last: optionalFlag("show only this many of the latest runs", POSITIVE_NUMBER),
        node: optionalFlag("show only this node", NAME),
        image: optionalFlag("show only the images whose name or id contains this", text("text")),
        output: flag("the output format", oneOf("format", ["text", "json"]), "text", { short: "o" }),
      },
      async run(options: HistoryOptions) {
        const { runHistory } = await import("../../output/image-history.ts");
        await runHistory(options);
      },
    }),
  ],
};
