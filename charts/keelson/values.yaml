# Kyverno's and Eraser's values files work as they are. files/keys.yaml lists every key, with those that have no default here.

# The installation's name. Every object that Keelson owns is named after it.
nameOverride: keelson

image:
  # Build the Dockerfile, push it to a registry of yours, and name it here.
  repository: keelson
  # The chart's appVersion if empty.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Runs beside a live Kyverno, and never denies or mutates. `keelson status` shows what it would have done.
shadow: false
# Runs beside a live Kyverno or Eraser: enforces validation, and takes over the rest as they let go.
handover: false

crds:
  # Installs those that are absent. They stay on uninstall. Tools that use `helm template`, such as Argo CD, cannot see
  # which are absent: turn this off there if Kyverno's or Eraser's are installed.
  install: true
  # Lets `keelson init` create the CRDs that are absent, and bring the others up to date.
  update: true

# Kyverno's `features`, under the same names. files/feature-flags.yaml lists them. One left out keeps its default.
features:
  policyExceptions:
    enabled: false
    # The one namespace whose exceptions count, or "*" for all.
    namespace: ""
  omitEvents:
    eventTypes: [PolicyApplied, PolicySkipped]

# Kyverno's `config`. It becomes the installation's ConfigMap, which reloads live.
config:
  create: true
  annotations: {}
  defaultRegistry: docker.io
  enableDefaultRegistryMutation: true
  excludeGroups: [system:nodes]
  excludeUsernames: []
  excludeRoles: []
  excludeClusterRoles: []
  generateSuccessEvents: false
  # Keeps Keelson's own namespace out of the webhooks and the filters, so that an outage can be repaired.
  excludeKyvernoNamespace: true
  resourceFilters:
    - "[Event,*,*]"
    - "[*/*,kube-system,*]"
    - "[*/*,kube-public,*]"
    - "[*/*,kube-node-lease,*]"
    - "[Node,*,*]"
    - "[Node/?*,*,*]"
    - "[APIService,*,*]"
    - "[APIService/?*,*,*]"
    - "[TokenReview,*,*]"
    - "[SubjectAccessReview,*,*]"
    - "[SelfSubjectAccessReview,*,*]"
    - "[Binding,*,*]"
    - "[Pod/binding,*,*]"
    - "[ReplicaSet,*,*]"
    - "[ReplicaSet/?*,*,*]"
    - "[EphemeralReport,*,*]"
    - "[ClusterEphemeralReport,*,*]"
  resourceFiltersInclude: []
  resourceFiltersIncludeNamespaces: []
  resourceFiltersExclude: []
  resourceFiltersExcludeNamespaces: []
  webhooks:
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system]
  webhookAnnotations:
    admissions.enforcer/disabled: "true"
  webhookLabels: {}
  matchConditions: []

# The token that policies' calls to services carry.
apiCallToken:
  audience: kyverno-svc.kyverno.io
  expirationSeconds: 3600

# Kyverno's `metricsConfig`: namespaces, metricsRefreshInterval, bucketBoundaries and metricsExposure.
metricsConfig: {}

# Every role takes these keys, and the others that files/keys.yaml lists under ROLE. What a role's own section sets wins.
global:
  replicas: 1
  # Flags for `keelson serve`, as name: value.
  extraArgs: {}
  extraEnvVars: []
  extraVolumes: []
  extraVolumeMounts: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  hostNetwork: false
  resources:
    requests: { cpu: 100m, memory: 128Mi }
    limits: { memory: 512Mi }
  podSecurityContext:
    runAsNonRoot: true
    seccompProfile: { type: RuntimeDefault }
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: { drop: [ALL] }
  # Made for any role with more than one replica.
  podDisruptionBudget:
    maxUnavailable: 1
  serviceMonitor:
    enabled: false
    interval: 30s
    additionalLabels: {}
  rbac:
    # Binds the role to `viewRoleName`.
    createViewRoleBinding: true
    viewRoleName: view
    serviceAccount:
      annotations: {}
    coreClusterRole:
      extraResources: []
    clusterRole:
      # Further RBAC rules, for the kinds that your policies read, write or delete.
      extraResources: []

admissionController:
  enabled: true
  replicas: 2
  certManager:
    # Has cert-manager issue the serving certificates, instead of Keelson.
    enabled: false
    # A self-signed CA is made if this is empty.
    issuerRef: {}

reportsController:
  enabled: true

backgroundController:
  enabled: true
  rbac:
    coreClusterRole:
      # What generate and mutate-existing rules may write from the start.
      extraResources:
        - apiGroups: [""]
          resources: [configmaps, resourcequotas, limitranges]
          verbs: [create, update, patch, delete]
        - apiGroups: [networking.k8s.io]
          resources: [ingresses, ingressclasses, networkpolicies]
          verbs: [create, update, patch, delete]
        - apiGroups: [rbac.authorization.k8s.io]
          resources: [roles, rolebindings]
          verbs: [create, update, patch, delete]
        - apiGroups: [resource.k8s.io]
          resources: [resourceclaims, resourceclaimtemplates]
          verbs: [create, update, patch, delete]

cleanupController:
  enabled: true
  # `cronjob` gives each policy a CronJob. To switch back, set `leader`, which may remove them. Empty is `leader`
  # with no right to CronJobs.
  scheduler: ""
  # Stops a run that would delete more than this. 0 is no limit.
  maxDeletions: 0
  rbac:
    createViewRoleBinding: false

imagesController:
  # Off by default: it removes images from nodes.
  enabled: false
  rbac:
    createViewRoleBinding: false

# Eraser's `runtimeConfig`: an EraserConfig, less what you leave at its default. It reloads live.
runtimeConfig:
  apiVersion: eraser.sh/v1alpha3
  kind: EraserConfig
  # Keelson adds these, shown at their defaults or with an example. docs/node-images.md describes them.
  # manager:
  #   dryRun: false
  #   minimumImageAge: 0s
  #   scheduling: { cron: "0 3 * * *", timeZone: Europe/Berlin }
  #   imageJob: { maxConcurrentNodes: 0, retryDelay: 10m, shareVerdicts: true, historyLimit: 10 }

webhooksCleanup:
  # On uninstall, stops the replicas and removes the webhooks. Policies and CRDs stay.
  enabled: true
