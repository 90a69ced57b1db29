/** Every label, annotation and object name that a cluster sees. Those under kyverno.io are Kyverno's own. */

export const DEFAULT_INSTALLATION = "keelson";

export const ROLES = ["admission", "reports", "background", "cleanup", "images"] as const;
export type RoleName = (typeof ROLES)[number];

export const LABELS = {
  ledger: "keelson.dev/ledger",
  /** `true` on an UpdateRequest whose triggers Kyverno has heard of too. */
  spare: "keelson.dev/spare",
  /** Holds the installation's name. */
  managedBy: "app.kubernetes.io/managed-by",
  webhookManagedBy: "webhook.kyverno.io/managed-by",
  certificateManagedBy: "cert.kyverno.io/managed-by",
  component: "app.kubernetes.io/component",
  instance: "app.kubernetes.io/instance",
  partOf: "app.kubernetes.io/part-of",
  /** On Keelson's Leases, to tell them from another product's under the same name. */
  product: "keelson.dev/product",
  ttl: "cleanup.kyverno.io/ttl",
  /** Opts a Kubernetes admission policy in to reports. */
  reportsEnabled: "reports.kyverno.io/enabled",
  /** Keeps any other policy out of them. */
  reportsDisabled: "reports.kyverno.io/disabled",
  scanScope: "keelson.dev/scan-scope",
  scanTrigger: "keelson.dev/scan-trigger",
  /** On the Pods of an image job: its name. */
  imageJob: "keelson.dev/image-job",
  /** On those of them that only list a node's images. */
  imageSurvey: "keelson.dev/image-survey",
  /** On the images role's large ConfigMaps: `history` or `verdicts`. */
  imageStore: "keelson.dev/image-store",
} as const;

export const ANNOTATIONS = {
  category: "policies.kyverno.io/category",
  severity: "policies.kyverno.io/severity",
  scored: "policies.kyverno.io/scored",
  propagationPolicy: "cleanup.kyverno.io/propagation-policy",
  /** On a report: a digest of each policy's results, by which a scan sees that nothing changed without reading it. */
  reportDigests: "keelson.dev/digests",
  /** On a report: its own generation when written, and the resourceVersion of the object that was judged. */
  reportBasis: "keelson.dev/basis",
  /** On a generated object: the policy, rule and request that it came from. */
  origin: "keelson.dev/origin",
  /** On an UpdateRequest: its policy's key, the trigger's version before it, and one request per operation. */
  policy: "keelson.dev/policy",
  firstVersion: "keelson.dev/first-version",
  requestPrefix: "keelson.dev/request-",
  dryRun: "keelson.dev/dry-run",
  /** On a legacy PolicyException: the RFC 3339 time from which it excuses nothing. */
  expiresAt: "keelson.dev/expires-at",
  /** On the installation's ConfigMap: the leader removes its webhook configurations and registers no more. */
  uninstalling: "keelson.dev/uninstalling",
  /** The settings that a job started under, as JSON, so that neither an edit nor a restart changes them midway. */
  imageJobTerms: "keelson.dev/terms",
  /** Why a job ended as it did. An ImageJob's status has no field for that. */
  imageJobMessage: "keelson.dev/message",
  /** On the record of an image job. */
  imageJobEnd: "keelson.dev/ended-at",
  /** On an admitted object: the outcome for each image that was verified. */
  verifiedImages: "kyverno.io/verify-images",
  /** On the lock of `init`: the revision that it ran for. */
  initRevision: "keelson.dev/revision",
  /** On that lock too: whether it updated the CRDs. */
  initUpdatedCrds: "keelson.dev/updated-crds",
  /** On what `migrate --carry-over` copied: the original, as `namespace/name`. */
  carriedFrom: "keelson.dev/carried-from",
  /** On the validating configuration for resources: the pauses, as JSON. */
  pauses: "keelson.dev/pauses",
  /** On a webhook configuration or a generated binding: what a pause changed, as JSON, so that it can be changed back. */
  beforePause: "keelson.dev/before-pause",
  /** On a role's Lease: the version of its leader. */
  version: "keelson.dev/version",
  /** On the Lease of a role that works in runs: how the last one went, as JSON. */
  lastRun: "keelson.dev/last-run",
  /** On a policy: the lint checks to skip for it. */
  lintIgnore: "keelson.dev/lint-ignore",
} as const;

export const GENERATE_LABEL_PREFIX = "generate.kyverno.io/";

export const PRODUCT = "keelson";

/** Kyverno's own installation name. */
export const KYVERNO = "kyverno";

/** Eraser's names, which users' objects, selectors and scanners carry. */
export const ERASER = {
  namespace: "eraser-system",
  configMap: "eraser-manager-config",
  configKey: "controller_manager_config.yaml",
  imageList: "imagelist",
  exclusionLabel: "eraser.sh/exclude.list",
  exclusionSelector: "eraser.sh/exclude.list=true",
  nodeFilterLabel: "eraser.sh/cleanup.filter",
  /** On a Pod: `collector` or `manual`. */
  typeLabel: "eraser.sh/type",
  /** On an ImageJob: `collector` or `imagelist-controller`. */
  ownerLabel: "eraser.sh/job-owner",
} as const;

/** The product whose work a role takes over, and the Lease that its controller holds while it runs. */
export function predecessorOf(role: RoleName): { readonly product: "Kyverno" | "Eraser"; readonly lease: string } {
  return role === "images"
    ? { product: "Eraser", lease: "e29e094a.k8s.io" }
    : { product: "Kyverno", lease: new Names(KYVERNO, "").lease(role) };
}

/** The webhook configurations that this version registers, by what they are for. */
const VALIDATING = ["resource", "policy", "exception", "cel-exception", "global-context", "cleanup", "ttl"] as const;
const MUTATING = ["resource"] as const;
export type ValidatingPurpose = (typeof VALIDATING)[number];

/** The names of what one installation owns. With the name and namespace `kyverno`, they are Kyverno's. */
export class Names {
  constructor(
    readonly installation: string,
    readonly namespace: string,
    /** The environment, in which the chart gives the names that its values change. */
    private readonly renamed: Readonly<Record<string, string | undefined>> = {},
  ) {}

  get configMap(): string {
    return this.renamed.KEELSON_CONFIG_MAP || this.installation;
  }

  get metricsConfigMap(): string {
    return this.renamed.KEELSON_METRICS_CONFIG_MAP || `${this.installation}-metrics`;
  }

  /** The Lease by which `init` elects its leader. */
  get initLease(): string {
    return `${this.installation}pre`;
  }

  /** The Lease that records that `init` has finished. */
  get initLock(): string {
    return `${this.installation}pre-lock`;
  }

  /** The ConfigMaps that record what synchronised rules owe. The chart grants access to them by name. */
  get ledgerPages(): string[] {
    return Array.from({ length: 64 }, (_, page) => `${this.installation}-ledger-${page}`);
  }

  /** The ConfigMap that lists the types of which synchronised objects have been generated. */
  get generatedTypes(): string {
    return `${this.installation}-generated-types`;
  }

  /** The ConfigMap in which shadow replicas record what they would have done. */
  get shadowRecord(): string {
    return `${this.installation}-shadow`;
  }

  /** The Secret through which admission finds and authenticates the reports leader. */
  get reportsChannel(): string {
    return `${this.installation}-reports-channel`;
  }

  /** The Secret with the key under which an UpdateRequest holds a Secret's old data. */
  get requestKey(): string {
    return `${this.installation}-request-key`;
  }

  /** On every write of the background role. Kyverno's has the same form, so fields that it applied stay ours. */
  get backgroundFieldManager(): string {
    return `${this.installation}-generate`;
  }

  /** The labels of an object that this installation made and may remove. */
  get managedLabels(): Record<string, string> {
    return { [LABELS.managedBy]: this.installation };
  }

  get leaseLabels(): Record<string, string> {
    return { ...this.managedLabels, [LABELS.product]: PRODUCT };
  }

  /** A role's Deployment. */
  controller(role: RoleName): string {
    return `${this.installation}-${role}-controller`;
  }

  serviceAccount(role: RoleName): string {
    return this.renamed[`KEELSON_${role.toUpperCase()}_SERVICE_ACCOUNT`] || this.controller(role);
  }

  /** A role's ServiceAccount, as a username. */
  user(role: RoleName): string {
    return `system:serviceaccount:${this.namespace}:${this.serviceAccount(role)}`;
  }

  lease(role: RoleName): string {
    return role === "admission" ? this.installation : this.controller(role);
  }

  /** The Service, on port 443, in front of a role's HTTPS server. */
  service(role: RoleName): string {
    return role === "admission" ? `${this.installation}-svc` : this.controller(role);
  }

  serviceHost(role: RoleName): string {
    return `${this.service(role)}.${this.namespace}.svc`;
  }

  caSecret(role: RoleName): string {
    return `${this.serviceHost(role)}.${this.installation}-tls-ca`;
  }

  tlsSecret(role: RoleName): string {
    return `${this.serviceHost(role)}.${this.installation}-tls-pair`;
  }

  validatingWebhooks(purpose: ValidatingPurpose): string {
    return `${this.installation}-${purpose}-validating-webhook-cfg`;
  }

  mutatingWebhooks(purpose: (typeof MUTATING)[number]): string {
    return `${this.installation}-${purpose}-mutating-webhook-cfg`;
  }

  /** Every webhook configuration that this version may register. Any other of this installation is stale. */
  get webhookConfigurations(): string[] {
    return [
      ...VALIDATING.map((purpose) => this.validatingWebhooks(purpose)),
      ...MUTATING.map((purpose) => this.mutatingWebhooks(purpose)),
    ];
  }
}
