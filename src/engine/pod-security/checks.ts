import type { FieldPath } from "../../values/field-path.ts";
import { arrayAt, field, isObject, type Json, stringAt, stringsAt, valueAt } from "../../values/json.ts";
import type { Holder, Pod } from "./pod.ts";

export interface Finding {
  /** Within the Pod. */
  readonly path: FieldPath;
  readonly holder: Holder;
  /** `missing`: the field must be set. `present`: it must not be. Otherwise, what is forbidden in it. */
  readonly fault: "missing" | "present" | { readonly value: Json };
}

/** `release` is the minor version of Kubernetes whose standard applies. */
export type Check = (pod: Pod, release: number) => Finding[];

function isSet(value: Json | undefined): value is NonNullable<Json> {
  return value !== undefined && value !== null;
}

function finding(holder: Holder, path: FieldPath, fault: Finding["fault"]): Finding {
  return { holder, path: [...holder.path, ...path], fault };
}

/** Each holder whose `securityContext` sets the field at `keys` to a value that is not allowed. */
function forbidden(holders: readonly Holder[], keys: readonly string[], allows: (value: Json) => boolean): Finding[] {
  const findings: Finding[] = [];
  for (const holder of holders) {
    const value = valueAt(holder.securityContext, ...keys);
    if (isSet(value) && !allows(value)) findings.push(finding(holder, ["securityContext", ...keys], { value }));
  }
  return findings;
}

/** Each container that leaves the field at `keys` unset. */
function unset(pod: Pod, keys: readonly string[]): Finding[] {
  return pod.containers
    .filter((container) => !isSet(valueAt(container.securityContext, ...keys)))
    .map((container) => finding(container, ["securityContext", ...keys], "missing"));
}

const everyHolder = (pod: Pod): Holder[] => [pod.spec, ...pod.containers];
const isFalse = (value: Json): boolean => value === false;
const isConfined = (type: Json | undefined): boolean => type === "RuntimeDefault" || type === "Localhost";

/** Windows has no such settings, and since 1.25 the standard does not ask for them. */
function linuxOnly(check: Check): Check {
  return (pod, release) =>
    release >= 25 && stringAt(pod.spec.value, "os", "name") === "windows" ? [] : check(pod, release);
}

export const hostProcess: Check = (pod) => forbidden(everyHolder(pod), ["windowsOptions", "hostProcess"], isFalse);

export const hostNamespaces: Check = ({ spec }) =>
  ["hostNetwork", "hostPID", "hostIPC"].flatMap((name) => {
    const value = field(spec.value, name);
    return isSet(value) && value !== false ? [finding(spec, [name], { value })] : [];
  });

export const privileged: Check = (pod) => forbidden(pod.containers, ["privileged"], isFalse);

export const procMount: Check = (pod) => forbidden(pod.containers, ["procMount"], (value) => value === "Default");

function addedCapabilities(container: Holder, allowed: ReadonlySet<Json>): Finding[] {
  const added = arrayAt(container.securityContext, "capabilities", "add").filter((name) => !allowed.has(name));
  if (added.length === 0) return [];
  return [finding(container, ["securityContext", "capabilities", "add"], { value: [...new Set(added)].sort() })];
}

export const DEFAULT_CAPABILITIES: ReadonlySet<string> = new Set(
  "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT".split(
    " ",
  ),
);
export const RESTRICTED_CAPABILITIES: ReadonlySet<string> = new Set(["NET_BIND_SERVICE"]);

export const baselineCapabilities: Check = (pod) =>
  pod.containers.flatMap((container) => addedCapabilities(container, DEFAULT_CAPABILITIES));

function keptCapabilities(container: Holder): Finding[] {
  const dropped = stringsAt(container.securityContext, "capabilities", "drop");
  if (dropped.includes("ALL")) return [];
  const fault = dropped.length === 0 ? "missing" : { value: [...new Set(dropped)].sort() };
  return [finding(container, ["securityContext", "capabilities", "drop"], fault)];
}

export const restrictedCapabilities: Check = linuxOnly((pod) => [
  ...pod.containers.flatMap(keptCapabilities),
  ...pod.containers.flatMap((container) => addedCapabilities(container, RESTRICTED_CAPABILITIES)),
]);

export const hostPathVolumes: Check = ({ spec }) =>
  arrayAt(spec.value, "volumes").flatMap((volume, index) =>
    isSet(field(volume, "hostPath"))
      ? [finding(spec, ["volumes", index, "hostPath"], { value: valueAt(volume, "hostPath", "path") ?? "" })]
      : [],
  );

export const SAFE_VOLUME_FIELDS: ReadonlySet<Json> = new Set(
  "name configMap csi downwardAPI emptyDir ephemeral image persistentVolumeClaim projected secret".split(" "),
);

export const volumeTypes: Check = ({ spec }) =>
  arrayAt(spec.value, "volumes").flatMap((volume, index) =>
    Object.entries(isObject(volume) ? volume : {})
      .filter(([type, source]) => isSet(source) && !SAFE_VOLUME_FIELDS.has(type))
      .map(([type]) => finding(spec, ["volumes", index, type], "present")),
  );

export const hostPorts: Check = (pod) =>
  pod.containers.flatMap((container) =>
    arrayAt(container.value, "ports").flatMap((port, index) => {
      const value = field(port, "hostPort");
      return isSet(value) && value !== 0 ? [finding(container, ["ports", index, "hostPort"], { value })] : [];
    }),
  );

export const HOST_FIELDS: readonly string[][] = [
  ["livenessProbe"],
  ["readinessProbe"],
  ["startupProbe"],
  ["lifecycle", "postStart"],
  ["lifecycle", "preStop"],
].flatMap((handler) => ["httpGet", "tcpSocket"].map((action) => [...handler, action, "host"]));

export const probeHosts: Check = (pod) => {
  const findings: Finding[] = [];
  for (const container of pod.containers)
    for (const keys of HOST_FIELDS) {
      const value = container.value[keys[0] ?? ""] && valueAt(container.value, ...keys);
      if (value) findings.push(finding(container, keys, { value }));
    }
  return findings;
};

export const appArmor: Check = (pod) => {
  const findings = forbidden(everyHolder(pod), ["appArmorProfile", "type"], isConfined);
  for (const [key, value] of Object.entries(pod.annotations)) {
    if (!key.startsWith("container.apparmor.security.beta.kubernetes.io/")) continue;
    if (!value || value === "runtime/default" || String(value).startsWith("localhost/")) continue;
    findings.push({ holder: pod.spec, path: ["metadata", "annotations", key], fault: { value } });
  }
  return findings;
};

export const SELINUX_TYPES: ReadonlySet<Json> = new Set<Json>([
  "",
  "container_t",
  "container_init_t",
  "container_kvm_t",
]);

export const seLinux: Check = (pod, release) => {
  const allowsType = (type: Json): boolean =>
    SELINUX_TYPES.has(type) || (release >= 31 && type === "container_engine_t");
  return everyHolder(pod)
    .filter((holder) => field(holder.securityContext, "seLinuxOptions"))
    .flatMap((holder) => [
      ...forbidden([holder], ["seLinuxOptions", "type"], allowsType),
      ...["user", "role"].flatMap((name) => forbidden([holder], ["seLinuxOptions", name], (value) => value === "")),
    ]);
};

const SECCOMP_TYPE = ["seccompProfile", "type"];

/** A profile without a type confines nothing. */
export const baselineSeccomp: Check = (pod) =>
  everyHolder(pod).flatMap((holder) => {
    const profile = valueAt(holder.securityContext, "seccompProfile");
    const value = valueAt(profile, "type") ?? "";
    return isSet(profile) && !isConfined(value)
      ? [finding(holder, ["securityContext", ...SECCOMP_TYPE], { value })]
      : [];
  });

export const restrictedSeccomp: Check = linuxOnly((pod, release) => {
  const explicit = baselineSeccomp(pod, release);
  return explicit.length > 0 || isConfined(valueAt(pod.spec.securityContext, ...SECCOMP_TYPE))
    ? explicit
    : unset(pod, SECCOMP_TYPE);
});

/** The release in which each sysctl became safe. */
export const SAFE_SYSCTLS: ReadonlyMap<Json | undefined, number> = new Map<Json | undefined, number>([
  ["kernel.shm_rmid_forced", 0],
  ...Object.entries({
    0: "ip_local_port_range ip_unprivileged_port_start tcp_syncookies ping_group_range",
    27: "ip_local_reserved_ports",
    29: "tcp_keepalive_time tcp_fin_timeout tcp_keepalive_intvl tcp_keepalive_probes",
    32: "tcp_rmem tcp_wmem",
  }).flatMap(([release, names]) => names.split(" ").map((name) => [`net.ipv4.${name}`, Number(release)] as const)),
]);

export const sysctls: Check = ({ spec }, release) =>
  arrayAt(spec.securityContext, "sysctls").flatMap((sysctl, index) => {
    const since = SAFE_SYSCTLS.get(field(sysctl, "name"));
    if (since !== undefined && since <= release) return [];
    return [finding(spec, ["securityContext", "sysctls", index, "name"], { value: field(sysctl, "name") ?? "" })];
  });

export const privilegeEscalation: Check = linuxOnly((pod) =>
  pod.containers.flatMap((container) => {
    const value = field(container.securityContext, "allowPrivilegeEscalation") ?? null;
    if (value === false) return [];
    return [
      finding(
        container,
        ["securityContext", "allowPrivilegeEscalation"],
        container.securityContext ? { value } : "missing",
      ),
    ];
  }),
);

export const runAsNonRoot: Check = (pod) => [
  ...forbidden(everyHolder(pod), ["runAsNonRoot"], (value) => value === true),
  ...(field(pod.spec.securityContext, "runAsNonRoot") === true ? [] : unset(pod, ["runAsNonRoot"])),
];

export const runAsUser: Check = (pod) => forbidden(everyHolder(pod), ["runAsUser"], (value) => value !== 0);
