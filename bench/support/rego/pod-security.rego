# The checks of the legacy Pod Security policies, for conftest. Each message is "RESOURCE POLICY".
package main

import rego.v1

pod := input if input.kind == "Pod"

pod := input.spec.template if input.kind in {"Deployment", "DaemonSet", "StatefulSet", "ReplicaSet", "ReplicationController", "Job"}

pod := input.spec.jobTemplate.spec.template if input.kind == "CronJob"

containers contains container if {
	some list in ["containers", "initContainers", "ephemeralContainers"]
	some container in pod.spec[list]
}

contexts contains container.securityContext if some container in containers

contexts contains pod.spec.securityContext

added contains name if {
	some container in containers
	some name in container.securityContext.capabilities.add
}

host_ports contains port.hostPort if {
	some container in containers
	some port in container.ports
	port.hostPort != 0
}

seccomp_types := {"RuntimeDefault", "Localhost"}

# A container's own setting, or else the Pod's.
setting(container, path) := object.get(container, path, object.get(pod.spec, path, null))

deny contains sprintf("%s %s", [input.metadata.name, policy]) if some policy in failed

failed contains "disallow-capabilities" if {
	some name in added
	not name in {
		"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE",
		"SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
	}
}

failed contains "disallow-host-namespaces" if {
	some field in ["hostPID", "hostIPC", "hostNetwork"]
	pod.spec[field]
}

failed contains "disallow-host-path" if pod.spec.volumes[_].hostPath

failed contains "disallow-host-ports" if count(host_ports) > 0

failed contains "disallow-host-ports-range" if {
	count(host_ports) > 0
	not containers_in_port_range
}

containers_in_port_range if {
	ports := [port | port := containers[_].ports[_].hostPort]
	min(ports) >= 5000
	max(ports) <= 6000
}

failed contains "disallow-host-process" if containers[_].securityContext.windowsOptions.hostProcess

failed contains "disallow-privileged-containers" if containers[_].securityContext.privileged

failed contains "disallow-proc-mount" if containers[_].securityContext.procMount != "Default"

failed contains "disallow-selinux" if {
	type := contexts[_].seLinuxOptions.type
	not type in {"container_t", "container_init_t", "container_kvm_t"}
}

failed contains "disallow-selinux" if {
	some field in ["user", "role"]
	contexts[_].seLinuxOptions[field]
}

failed contains "restrict-apparmor-profiles" if {
	some key, profile in pod.metadata.annotations
	startswith(key, "container.apparmor.security.beta.kubernetes.io/")
	profile != "runtime/default"
	not startswith(profile, "localhost/")
}

failed contains "restrict-seccomp" if {
	type := contexts[_].seccompProfile.type
	not type in seccomp_types
}

failed contains "restrict-sysctls" if {
	some sysctl in pod.spec.securityContext.sysctls
	not sysctl.name in {
		"kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.ip_unprivileged_port_start",
		"net.ipv4.tcp_syncookies", "net.ipv4.ping_group_range",
	}
}

failed contains "disallow-capabilities-strict" if {
	some container in containers
	not "ALL" in object.get(container, ["securityContext", "capabilities", "drop"], [])
}

failed contains "disallow-capabilities-strict" if count(added - {"NET_BIND_SERVICE", ""}) > 0

failed contains "disallow-privilege-escalation" if {
	some container in containers
	object.get(container, ["securityContext", "allowPrivilegeEscalation"], true) != false
}

failed contains "require-run-as-non-root-user" if contexts[_].runAsUser <= 0

failed contains "require-run-as-nonroot" if {
	some container in containers
	setting(container, ["securityContext", "runAsNonRoot"]) != true
}

failed contains "restrict-seccomp-strict" if {
	some container in containers
	not setting(container, ["securityContext", "seccompProfile", "type"]) in seccomp_types
}

failed contains "restrict-volume-types" if {
	some volume in pod.spec.volumes
	some key, _ in volume
	not key in {"name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "persistentVolumeClaim", "projected", "secret"}
}
