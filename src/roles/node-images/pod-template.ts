import { createHash } from "node:crypto";
import type { Names } from "../../names.ts";
import { ERASER, LABELS } from "../../names.ts";
import { ASSIGNMENT_VARIABLE, type Assignment, packAssignment } from "../../node-agent/messages.ts";
import {
  CRI_SOCKET,
  type NodeStage,
  PULL_SECRETS_FOLDER,
  RUNTIME_VARIABLE,
  SHARED_FOLDER,
  STATE_FOLDER,
} from "../../node-agent/protocol.ts";
import { type JsonObject, objectAt, objectsAt, stringAt, stringsAt } from "../../values/json.ts";
import { nameOf, ownerReference } from "../../values/objects.ts";
import { type ImagesConfig, isUnderVolume, type ScannerSettings } from "./config.ts";
import { JOB_FILES, jobLabels } from "./names.ts";
import type { Network } from "./network.ts";
import type { Terms } from "./plan.ts";

export interface Launch {
  readonly names: Names;
  /** Keelson's. */
  readonly image: string;
  readonly pullSecrets: readonly string[];
  readonly config: ImagesConfig;
  readonly job: string;
  readonly terms: Terms;
  /** For a job with a scanner. */
  readonly network?: Network;
}

/** What one container has that the others lack. */
interface Extras {
  readonly mounts?: readonly JsonObject[];
  readonly env?: readonly JsonObject[];
  readonly customImage?: string;
  /** Root with no capabilities cannot open other users' files. */
  readonly opensOthersFiles?: boolean;
}

interface Mounted {
  readonly volume: JsonObject;
  readonly mount: JsonObject;
}

const JOB_FOLDER = "/run/keelson.dev/job";
const AUTHORITIES_FOLDER = "/run/keelson.dev/authorities";
const FROM_PIPE = "--from-pipe";
const TERMINATION_LOG = "/dev/termination-log";
/** A Pod's containers share its loopback. The scanner gets the port as written, since a custom one expects that. */
const PROFILE_PORT_OFFSETS = { scanner: 0, collector: 1, remover: 2 };

function container(
  { image, config }: Launch,
  stage: NodeStage,
  args: readonly string[],
  { mounts = [], env = [], customImage, opensOthersFiles }: Extras = {},
): JsonObject {
  const { profilePort, runtime, otlpEndpoint, logLevel } = config;
  const ownArgs = [`--termination-log=${TERMINATION_LOG}`, ...(logLevel === "info" ? [] : [`--log-level=${logLevel}`])];
  const profiling = [
    `--enable-pprof=${profilePort !== undefined}`,
    `--pprof-port=${(profilePort ?? 6060) + PROFILE_PORT_OFFSETS[stage]}`,
  ];
  return {
    name: stage,
    image: customImage ?? image,
    imagePullPolicy: "IfNotPresent",
    args: [...args, ...(customImage ? [] : ownArgs), ...profiling],
    env: [
      { name: RUNTIME_VARIABLE, value: runtime.name },
      { name: "OTEL_EXPORTER_OTLP_ENDPOINT", value: otlpEndpoint },
      { name: "OTEL_SERVICE_NAME", value: stage },
      { name: "NODE_NAME", valueFrom: { fieldRef: { fieldPath: "spec.nodeName" } } },
      ...(customImage
        ? [
            { name: "CONTAINERD_ADDRESS", value: CRI_SOCKET },
            { name: "CONTAINERD_NAMESPACE", value: "k8s.io" },
          ]
        : []),
      ...env,
    ],
    resources: config.resources[stage],
    securityContext: {
      // The runtime's socket belongs to root. A custom scanner runs as its image says.
      ...(!customImage && { runAsUser: 0, runAsGroup: 0 }),
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ["ALL"], ...(opensOthersFiles && { add: ["DAC_OVERRIDE"] }) },
      seccompProfile: { type: "RuntimeDefault" },
    },
    terminationMessagePolicy: "FallbackToLogsOnError",
    volumeMounts: [
      { name: "runtime-socket", mountPath: CRI_SOCKET },
      { name: "shared-data", mountPath: SHARED_FOLDER },
      ...(customImage ? [] : [{ name: "job", mountPath: JOB_FOLDER, readOnly: true }]),
      ...mounts,
    ],
  };
}

/** A volume of the Pod, and where the scanner has it. */
function mounted(
  name: string,
  mountPath: string,
  source: JsonObject,
  options: JsonObject = { readOnly: true },
): Mounted {
  return { volume: { ...source, name }, mount: { name, mountPath, ...options } };
}

function pullSecretsOf({ config, pullSecrets }: Launch): string[] {
  return [...new Set([...config.pullSecrets, ...pullSecrets])];
}

/** For a private database, and for an image that only its registry can give. */
function loginVolumes(launch: Launch): Mounted[] {
  const sources = pullSecretsOf(launch).map((name, index) => {
    const items = [".dockerconfigjson", ".dockercfg"].map((key) => ({ key, path: `${1000 + index}${key}` }));
    return { secret: { name, optional: true, items } };
  });
  return sources.length > 0 ? [mounted("keelson-pull-secrets", PULL_SECRETS_FOLDER, { projected: { sources } })] : [];
}

function scannerParts(
  launch: Launch,
  { customImage, cacheDir, volumes }: ScannerSettings,
): { scanner: JsonObject; volumes: JsonObject[] } {
  const { config, network, job } = launch;
  const { storage } = config.runtime;
  const readsStorage = !customImage && config.runtime.name === "crio";
  // A host volume over the cache supplies the database, as on a node with no route to a registry.
  const scratch = Object.entries({ "scanner-cache": cacheDir, "scanner-tmp": "/tmp" }).filter(
    ([name, path]) => !isUnderVolume(path, volumes) && (name === "scanner-tmp" || path !== "/tmp"),
  );
  const all = [
    ...volumes.map((volume) => mounted(String(volume.name), stringAt(volume, "hostPath", "path") ?? "", volume)),
    ...scratch.map(([name, path]) => mounted(name, path, { emptyDir: {} }, {})),
    ...(customImage
      ? [mounted("eraser-config", "/config", { configMap: { name: ERASER.configMap } })]
      : loginVolumes(launch)),
  ];
  // Without the propagation, the Pod would keep other containers' file systems from being unmounted.
  const following = { readOnly: true, mountPropagation: "HostToContainer" };
  if (readsStorage && !isUnderVolume(storage, volumes))
    all.push(mounted("keelson-storage", storage, { hostPath: { path: storage } }, following));
  const env = [...(network?.proxies ?? [])];
  if (network?.authorities) {
    const items = [{ key: JOB_FILES.authorities, path: JOB_FILES.authorities }];
    all.push(mounted("keelson-authorities", AUTHORITIES_FOLDER, { configMap: { name: job, items } }));
    // The other two are the folders that Go reads when this is not set.
    env.push({ name: "SSL_CERT_DIR", value: `${AUTHORITIES_FOLDER}:/etc/ssl/certs:/etc/pki/tls/certs` });
  }
  const args = customImage
    ? [`--config=/config/${ERASER.configKey}`]
    : ["node", "scan", `--scanner-config=${JOB_FOLDER}/${JOB_FILES.scanner}`];
  const extras = { mounts: all.map(({ mount }) => mount), env, customImage, opensOthersFiles: readsStorage };
  return { scanner: container(launch, "scanner", args, extras), volumes: all.map(({ volume }) => volume) };
}

/** The Pod that a job runs on each node. An ImageList needs only the remover. */
export function podTemplateOf(launch: Launch): JsonObject {
  const { names, config, job, terms } = launch;
  const isManual = terms.imageList !== undefined;
  const countsAges = config.minimumAgeMs > 0;
  const guards = [
    `--exclusions-file=${JOB_FOLDER}/${JOB_FILES.exclusions}`,
    ...(countsAges ? [`--minimum-age=${Math.ceil(config.minimumAgeMs / 1000)}s`] : []),
  ];
  const mounts = countsAges ? [{ name: "keelson-state", mountPath: STATE_FOLDER }] : [];
  const source = isManual ? `--images-file=${JOB_FOLDER}/${JOB_FILES.images}` : FROM_PIPE;
  const scanning = !isManual && config.scanner ? scannerParts(launch, config.scanner) : undefined;
  return {
    metadata: {
      labels: {
        ...config.podLabels,
        ...jobLabels(names),
        [LABELS.imageJob]: job,
        [ERASER.typeLabel]: isManual ? "manual" : "collector",
      },
    },
    spec: {
      restartPolicy: "Never",
      activeDeadlineSeconds: Math.ceil(terms.nodeDeadlineMs / 1000),
      terminationGracePeriodSeconds: 5,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      tolerations: [{ operator: "Exists" }],
      priorityClassName: config.priorityClassName,
      imagePullSecrets: pullSecretsOf(launch).map((name) => ({ name })),
      containers: [
        ...(isManual
          ? []
          : [
              container(launch, "collector", ["node", "collect", ...guards, ...(scanning ? [] : ["--scan-disabled"])], {
                mounts,
              }),
            ]),
        ...(scanning ? [scanning.scanner] : []),
        container(launch, "remover", ["node", "remove", source, ...guards, ...(config.dryRun ? ["--dry-run"] : [])], {
          mounts,
          // Eraser's template for scanners makes a pipe that only its own user may open.
          opensOthersFiles: scanning && config.scanner?.customImage !== undefined,
        }),
      ],
      volumes: [
        { name: "runtime-socket", hostPath: { path: config.runtime.socket, type: "Socket" } },
        { name: "shared-data", emptyDir: {} },
        { name: "job", configMap: { name: job } },
        ...(countsAges ? [{ name: "keelson-state", hostPath: { path: STATE_FOLDER, type: "DirectoryOrCreate" } }] : []),
        ...(scanning?.volumes ?? []),
      ],
    },
  };
}

/** A survey is the remover alone, in a dry run. A scanner with nothing to scan needs no more room than the collector. */
function assigned(spec: JsonObject, assignment: Partial<Assignment>): JsonObject {
  const all = objectsAt(spec, "containers");
  const told = (each: JsonObject): JsonObject => ({
    ...each,
    env: [...objectsAt(each, "env"), { name: ASSIGNMENT_VARIABLE, value: packAssignment(assignment) }],
  });
  if (!assignment.isSurvey) {
    const resources = assignment.mayScan === false && objectAt(all[0], "resources");
    const scanner = (each: JsonObject): JsonObject => ({ ...told(each), ...(resources && { resources }) });
    return { ...spec, containers: all.map((each) => (each.name === "scanner" ? scanner(each) : each)) };
  }
  const remover = all.find(({ name }) => name === "remover") ?? {};
  const args = [...stringsAt(remover, "args").filter((arg) => arg !== FROM_PIPE), "--dry-run", "--images=*"];
  const used = objectsAt(remover, "volumeMounts").map(({ name }) => name);
  return {
    ...spec,
    containers: [{ ...told(remover), args }],
    volumes: objectsAt(spec, "volumes").filter(({ name }) => used.includes(name)),
  };
}

/** The name follows from the job and the node, so that a restart cannot put two on one node. */
export function podFor(podTemplate: JsonObject, node: string, assignment?: Partial<Assignment>): JsonObject {
  const spec = objectAt(podTemplate, "template", "spec") ?? {};
  const suffix = createHash("sha256")
    .update(`${nameOf(podTemplate)}/${node}${assignment?.isSurvey ? "/survey" : ""}`)
    .digest("hex")
    .slice(0, 10);
  const name = `eraser-${node.replaceAll(".", "-").slice(0, 45)}-${suffix}`;
  const namespace = stringAt(podTemplate, "metadata", "namespace") ?? "";
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: {
      ...objectAt(podTemplate, "template", "metadata"),
      name,
      namespace,
      labels: {
        ...objectAt(podTemplate, "template", "metadata", "labels"),
        ...(assignment?.isSurvey && { [LABELS.imageSurvey]: "true" }),
      },
      ownerReferences: [{ ...ownerReference(podTemplate), controller: true }],
    },
    spec: { ...(assignment ? assigned(spec, assignment) : spec), nodeName: node },
  };
}
