{{- define "keelson.celPolicies" -}}
deletingpolicies, generatingpolicies, imagevalidatingpolicies, mutatingpolicies, namespaceddeletingpolicies, namespacedgeneratingpolicies, namespacedimagevalidatingpolicies, namespacedmutatingpolicies, namespacedvalidatingpolicies, policyexceptions, validatingpolicies
{{- end -}}

{{- define "keelson.reportRules" -}}
- apiGroups: [wgpolicyk8s.io]
  resources: [policyreports, clusterpolicyreports]
  verbs: {{ toJson . }}
- apiGroups: [openreports.io]
  resources: [reports, clusterreports]
  verbs: {{ toJson . }}
{{- end -}}

{{/* What a role may do across the cluster. Takes (list $ role roleValues). */}}
{{- define "keelson.clusterRules" -}}
{{- $root := index . 0 }}{{ $role := index . 1 }}{{ $values := index . 2 -}}
- apiGroups: [events.k8s.io, ""]
  resources: [events]
  verbs: [create, patch, update]
# To notice a live Kyverno or Eraser.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch]
{{- if ne $role "images" }}
- apiGroups: [kyverno.io]
  resources: [policies, clusterpolicies, cleanuppolicies, clustercleanuppolicies, policyexceptions, globalcontextentries]
  verbs: [get, list, watch]
- apiGroups: [policies.kyverno.io]
  resources: [{{ include "keelson.celPolicies" . }}]
  verbs: [get, list, watch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicies, validatingadmissionpolicybindings, mutatingadmissionpolicies, mutatingadmissionpolicybindings]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [namespaces, configmaps]
  verbs: [get, list, watch]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- end }}
{{- if eq $role "admission" }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, clusterroles, rolebindings, clusterrolebindings]
  verbs: [get, list, watch]
{{- if not $root.Values.shadow }}
- apiGroups: [kyverno.io]
  resources: [policies/status, clusterpolicies/status, globalcontextentries/status]
  verbs: [get, update, patch]
- apiGroups: [policies.kyverno.io]
  resources: [{{ include "keelson.celPolicies" . | replace "policies" "policies/status" | replace "policyexceptions, " "" }}]
  verbs: [get, update, patch]
- apiGroups: [kyverno.io]
  resources: [updaterequests, updaterequests/status]
  verbs: [get, list, watch, create, update, patch]
- apiGroups: [keelson.dev]
  resources: [deniallogs]
  verbs: [get, create, update]
# For `keelson init`, which removes orphaned reports.
{{ include "keelson.reportRules" (list "list" "delete") }}
{{- if $root.Values.crds.update }}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [create, update, patch]
  resourceNames:
    {{- range $path, $_ := $root.Files.Glob "files/crds/*" }}
    - {{ base $path | trimSuffix ".generated.json" }}
    {{- end }}
{{- end }}
{{- range $kind := list "Validating" "Mutating" }}
{{- if dig (printf "generate%sAdmissionPolicy" $kind) "enabled" (eq $kind "Validating") $root.Values.features }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [{{ lower $kind }}admissionpolicies, {{ lower $kind }}admissionpolicybindings]
  verbs: [create, update, patch, delete]
{{- end }}
{{- end }}
{{- end }}
{{- else if eq $role "reports" }}
{{ include "keelson.reportRules" (list "get" "list" "watch" "create" "update" "patch" "delete") }}
{{- else if eq $role "background" }}
- apiGroups: [kyverno.io]
  resources: [updaterequests, updaterequests/status]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [kyverno.io]
  resources: [policies/status, clusterpolicies/status]
  verbs: [patch]
- apiGroups: [policies.kyverno.io]
  resources: [generatingpolicies/status, namespacedgeneratingpolicies/status, mutatingpolicies/status, namespacedmutatingpolicies/status]
  verbs: [patch]
{{- if $root.Values.handover }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
  resourceNames: [kyverno-resource-validating-webhook-cfg, kyverno-resource-mutating-webhook-cfg]
  verbs: [get]
{{- end }}
{{- else if eq $role "cleanup" }}
- apiGroups: [kyverno.io]
  resources: [cleanuppolicies/status, clustercleanuppolicies/status]
  verbs: [get, update, patch]
- apiGroups: [policies.kyverno.io]
  resources: [deletingpolicies/status, namespaceddeletingpolicies/status]
  verbs: [get, update, patch]
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
{{- if $values.scheduler }}
- apiGroups: [batch]
  resources: [cronjobs]
  verbs: [get, list, watch, delete{{ if eq $values.scheduler "cronjob" }}, create, update{{ end }}]
{{- end }}
{{- else if eq $role "images" }}
- apiGroups: [eraser.sh]
  resources: [imagejobs, imagejobs/status, imagejobs/finalizers]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [eraser.sh]
  resources: [imagelists, imagelists/status]
  verbs: [get, list, watch, update, patch]
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch]
# For the exclusion lists in Eraser's namespace, which may not exist and so cannot hold a Role.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list]
{{- end }}
{{- end -}}

{{/* What a role may do in Keelson's namespace. Takes (list $ role). */}}
{{- define "keelson.namespaceRules" -}}
{{- $role := last . -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, patch]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch]
{{- if ne $role "images" }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch{{ if has $role (list "admission" "cleanup") }}, create, update, patch, delete{{ else if eq $role "reports" }}, create{{ end }}]
{{- end }}
{{- if (first .).Values.shadow }}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames:
    - {{ include "keelson.name" (first .) }}-shadow
  verbs: [update]
{{- else if eq $role "reports" }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames:
    - {{ include "keelson.name" (first .) }}-reports-channel
  verbs: [update]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [get]
{{- else if eq $role "background" }}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames:
    - {{ include "keelson.name" (first .) }}-generated-types
  verbs: [update]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames:
    {{- $name := include "keelson.name" (first .) }}
    {{- range until 64 }}
    - {{ $name }}-ledger-{{ . }}
    {{- end }}
  verbs: [patch]
{{- else if eq $role "images" }}
- apiGroups: [""]
  resources: [pods, podtemplates, configmaps]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
# For a node's list of images that is too long for its Pod's status.
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
{{- $root := first . }}
{{- $secrets := ((($root.Values.runtimeConfig | default dict).manager | default dict).pullSecrets) | default list }}
{{- range include "keelson.pullSecrets" (list $root (include "keelson.roles" $root | fromJson).images) | fromJsonArray }}
{{- $secrets = append $secrets .name }}
{{- end }}
{{- with $secrets }}
# The node Pods' pull Secrets, for looking up a private vulnerability database.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: {{ uniq . | toJson }}
  verbs: [get]
{{- end }}
{{- end }}
{{- end -}}
