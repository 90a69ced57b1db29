import type { Cluster } from "../../cluster/cluster.ts";
import type { Endpoint, Handler } from "../../cluster/webhooks/endpoint.ts";
import type { RoleName } from "../../names.ts";
import { Emitter } from "../../support/emitter.ts";
import { messageOf } from "../../values/errors.ts";
import type { JsonObject } from "../../values/json.ts";
import type { ServerLimits } from "./capacity.ts";
import { type CertificateSettings, Certificates } from "./certificates.ts";
import { type ClientCertificateSettings, ClientCertificates } from "./client-certificates.ts";
import { Handover } from "./handover.ts";
import { Router, TlsServer } from "./server.ts";
import { trusts } from "./trust.ts";

export interface EndpointSettings extends Omit<CertificateSettings, "hosts">, ServerLimits, ClientCertificateSettings {
  /** Where the API server reaches this process, when that is not through the role's Service. */
  readonly webhookUrl: string;
  readonly webhookPort: number | undefined;
  readonly bindAddress: string;
  readonly servicePort: number;
  readonly roles: readonly RoleName[];
}

const DEFAULT_PORT = 9443;
const HANDOVER_CHECK_MS = 250;

/** The process's one HTTPS server, with its certificates. Its Secrets and Service are those of the role that owns it. */
export class HttpsEndpoint implements Endpoint {
  readonly router: Router;
  private readonly certificates: Certificates;
  private readonly callers: (() => readonly string[])[] = [];
  private readonly handover = new Handover();
  private readonly changes = new Emitter<[]>();
  private bundle = "";
  private timer?: NodeJS.Timeout;
  private readonly server: TlsServer;
  private readonly url?: URL;

  constructor(
    private readonly cluster: Cluster,
    private readonly settings: EndpointSettings,
    readonly owner: RoleName,
  ) {
    const { names } = cluster;
    this.url = settings.webhookUrl ? new URL(settings.webhookUrl) : undefined;
    const services = [owner, ...settings.roles.filter((role) => role !== owner)];
    this.certificates = new Certificates(cluster, {
      ...settings,
      caSecretName: settings.caSecretName || names.caSecret(owner),
      tlsSecretName: settings.tlsSecretName || names.tlsSecret(owner),
      hosts: [
        ...services.map((role) => names.serviceHost(role)),
        ...(this.url ? [this.url.hostname.replace(/^\[|\]$/g, "")] : []),
      ],
    });
    const clients = settings.webhookClientCa ? new ClientCertificates(settings) : undefined;
    this.router = new Router(cluster, settings, clients);
    this.server = new TlsServer(this.router, clients);
    this.certificates.onChange(() => this.observe());
    clients?.watch(cluster, () => this.server.useClientAuthorities());
  }

  whyNotReady(): string | undefined {
    if (!this.server.hasCertificate) return "waiting for the serving certificate";
    return this.handover.isReady({ nowMs: Date.now(), bundles: this.bundles })
      ? undefined
      : "waiting for the webhooks to trust the serving certificate";
  }

  get caBundle(): string {
    this.observe();
    return this.bundle;
  }

  route(segment: string, handler: Handler): void {
    this.router.route(segment, handler);
  }

  onCertificates(signal: AbortSignal, listener: () => void): void {
    this.changes.on(listener, signal);
  }

  calledBy(bundles: () => readonly string[]): void {
    this.callers.push(bundles);
  }

  urlOf(path: string): string {
    const base = this.url?.href.replace(/\/$/, "");
    return (base ?? `https://${this.cluster.names.serviceHost(this.owner)}:${this.settings.servicePort}`) + path;
  }

  clientConfig(path: string): JsonObject {
    const { names } = this.cluster;
    const caBundle = Buffer.from(this.bundle).toString("base64");
    if (this.url) return { caBundle, url: this.urlOf(path) };
    return {
      caBundle,
      service: { namespace: names.namespace, name: names.service(this.owner), port: this.settings.servicePort, path },
    };
  }

  listen(): Promise<number> {
    const { webhookPort, bindAddress } = this.settings;
    // A server that is registered on loopback has no reason to be reachable from elsewhere.
    const host = bindAddress || (this.url?.hostname.startsWith("127.") ? this.url.hostname : "");
    return this.server.listen(webhookPort ?? (Number(this.url?.port) || DEFAULT_PORT), host);
  }

  /** For the owner's leader. */
  renewCertificates(signal: AbortSignal): Promise<void> {
    return this.certificates.renew(signal, (authority) => this.bundles.every((bundle) => trusts(bundle, authority)));
  }

  close(): Promise<void> {
    this.router.draining = true;
    return this.server.close();
  }

  private get bundles(): string[] {
    return this.callers.flatMap((bundles) => bundles());
  }

  /** A Secret that is deleted or damaged leaves the last good certificate in use. */
  private observe(): void {
    const { handover, certificates } = this;
    const observed = { nowMs: Date.now(), offered: certificates.keyPair, bundles: this.bundles };
    clearTimeout(this.timer);
    if (handover.observe(observed)) this.timer = setTimeout(() => this.observe(), HANDOVER_CHECK_MS).unref();
    try {
      if (handover.served) this.server.use(handover.served);
    } catch (error) {
      this.cluster.log.error({ error: messageOf(error) }, "cannot use the serving certificate");
    }
    const before = this.bundle;
    this.bundle = handover.bundleFor(certificates.caBundle, observed);
    if (this.bundle !== before) this.changes.emit();
  }
}
