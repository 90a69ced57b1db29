import { generateKeyPairSync, randomBytes } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type JsonObject, stringAt } from "../../src/values/json.ts";
import { Api, target } from "./api.ts";
import { Daemon, freePort, output, type RunResult, run } from "./process.ts";
import { program } from "./programs.ts";
import { ServiceRouter } from "./service-router.ts";
import { waitUntil } from "./wait.ts";

export interface ControlPlaneOptions {
  /**
   * Runs kube-controller-manager, with all controllers or those named. Without it nothing collects garbage, finishes
   * deleting a namespace, aggregates ClusterRoles or signs certificates, and Pods need no ServiceAccount.
   */
  readonly controllerManager?: boolean | readonly string[];
  /** Records every write, or every request, for `auditEvents`. */
  readonly audit?: boolean | "all";
  readonly apiServerFlags?: readonly string[];
  /** For Pods, which cannot reach loopback: an address of a network namespace made for the test. Services are then real. */
  readonly address?: string;
}

export interface AuditEvent {
  readonly verb: string;
  readonly requestURI: string;
  readonly userAgent?: string;
  readonly user: { readonly username: string };
  readonly objectRef?: Readonly<
    Partial<Record<"resource" | "subresource" | "namespace" | "name" | "apiGroup", string>>
  >;
  readonly annotations?: Readonly<Record<string, string>>;
  readonly responseStatus?: { readonly code: number };
  readonly requestReceivedTimestamp: string;
}

/** Runs before the controller manager starts, whose garbage collector takes up to 30 s to notice a later CRD. */
type Prepare = (plane: ControlPlane) => Promise<void>;

/** A real etcd and kube-apiserver on free loopback ports, with state in a temporary folder. */
export class ControlPlane {
  readonly folder = mkdtempSync(join(tmpdir(), "keelson-cluster-"));
  /** The administrator's. */
  readonly kubeconfig = join(this.folder, "kubeconfig");
  /** Signs the serving certificate and client certificates. */
  readonly caFile = join(this.folder, "ca.crt");
  readonly token = randomBytes(16).toString("hex");
  /** Of the administrator as kubeadm makes it, who has no rights until the group `kubeadm:cluster-admins` is bound. */
  readonly kubeadmToken = randomBytes(16).toString("hex");
  readonly url: string;
  private readonly router = new ServiceRouter(join(this.folder, "services.sock"));
  private readonly daemons: Daemon[] = [];
  private apiServer: Daemon | undefined;
  private etcd: Daemon | undefined;
  private client: Api | undefined;
  etcdUrl = "";
  private kubeconfigs = 0;

  constructor(
    readonly port: number,
    private readonly options: ControlPlaneOptions,
  ) {
    this.url = `https://${options.address ?? "127.0.0.1"}:${port}`;
    process.on("exit", this.removeState);
  }

  /** The administrator's client. */
  get api(): Api {
    this.client ??= this.apiWithToken(this.token);
    return this.client;
  }

  /** Of the API server and etcd. */
  get pids(): (number | undefined)[] {
    return [this.apiServer?.pid, this.etcd?.pid];
  }

  apiWithToken(token: string): Api {
    return new Api(this.url, readFileSync(this.caFile, "utf8"), { authorization: `Bearer ${token}` });
  }

  /** Resolves whatever the exit code. */
  kubectl(args: readonly string[], input?: string): Promise<RunResult> {
    const env = { KUBECONFIG: this.kubeconfig, KUBECACHEDIR: this.file("kube-cache") };
    return run(program("kubectl"), args, { env, input });
  }

  /** Writes a kubeconfig and gives its path. Another `server` can be a TCP proxy in front of this one. */
  writeKubeconfig({ token = this.token, server = this.url, namespace = "default", entry = "local" } = {}): string {
    const name = this.kubeconfigs++ === 0 ? "kubeconfig" : `kubeconfig-${this.kubeconfigs}`;
    const authority = readFileSync(this.caFile).toString("base64");
    return this.write(name, {
      apiVersion: "v1",
      kind: "Config",
      clusters: [{ name: entry, cluster: { server, "certificate-authority-data": authority } }],
      users: [{ name: entry, user: { token } }],
      contexts: [{ name: entry, context: { cluster: entry, user: entry, namespace } }],
      "current-context": entry,
    });
  }

  /** A day's token for an existing ServiceAccount. */
  async serviceAccountToken(namespace: string, name: string, audiences: readonly string[] = []): Promise<string> {
    const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`;
    const reply = await this.api.call("POST", path, { spec: { expirationSeconds: 86_400, audiences } });
    return stringAt(reply, "status", "token") ?? "";
  }

  /** Sends the API server's calls to a Service on to local ports. Creates the Service if it is absent. */
  async routeService(namespace: string, name: string, ports: () => readonly number[]): Promise<void> {
    const wanted = target("v1", "Service", name, namespace);
    const service =
      (await this.api.get(wanted)) ?? (await this.api.create({ ...wanted, spec: { ports: [{ port: 443 }] } }));
    this.router.route(stringAt(service, "spec", "clusterIP") ?? "", ports);
    this.router.route(`${name}.${namespace}.svc`, ports);
  }

  /** Creates CRDs, or updates them, and waits until each is served. */
  async installCrds(crds: readonly JsonObject[]): Promise<void> {
    await Promise.all(
      crds.map(async (crd) => {
        await ((await this.api.get(crd)) ? this.api.apply(crd) : this.api.create(crd));
        const name = stringAt(crd, "metadata", "name") ?? "";
        const versions = (crd.spec as { versions: { name: string; served: boolean }[] }).versions;
        const apiVersion = `${stringAt(crd, "spec", "group")}/${versions.find(({ served }) => served)?.name}`;
        const kind = stringAt(crd, "spec", "names", "kind") ?? "";
        await waitUntil(`CRD ${name}`, () => this.api.served(apiVersion, kind), {
          timeoutMs: 180_000,
          intervalMs: 500,
        });
      }),
    );
  }

  /** A mark to give `auditEvents` later. */
  get auditSize(): number {
    return readFileSync(this.file("audit.log")).lastIndexOf("\n") + 1;
  }

  /** Needs the `audit` option. */
  auditEvents(fromByte = 0): AuditEvent[] {
    const lines = readFileSync(this.file("audit.log")).toString("utf8", fromByte).split("\n").slice(0, -1);
    return lines.map((line) => JSON.parse(line) as AuditEvent);
  }

  /** Starts a program that `stop` will end. Its log is `NAME.log` in the state folder. */
  startDaemon(
    name: string,
    command: string,
    args: readonly string[],
    env?: Record<string, string | undefined>,
  ): Daemon {
    const daemon = new Daemon(command, args, this.file(`${name}.log`), env);
    this.daemons.push(daemon);
    return daemon;
  }

  async start(prepare?: Prepare): Promise<void> {
    await this.writeCredentials();
    this.etcdUrl = `http://127.0.0.1:${await freePort()}`;
    const peerUrl = `http://127.0.0.1:${await freePort()}`;
    this.etcd = this.startDaemon("etcd", program("etcd"), [
      ...[`--data-dir=${this.file("etcd")}`, "--unsafe-no-fsync", "--log-level=error"],
      `--quota-backend-bytes=${8 * 2 ** 30}`,
      ...[`--listen-client-urls=${this.etcdUrl}`, `--advertise-client-urls=${this.etcdUrl}`],
      ...[
        `--listen-peer-urls=${peerUrl}`,
        `--initial-advertise-peer-urls=${peerUrl}`,
        `--initial-cluster=default=${peerUrl}`,
      ],
    ]);
    this.writeKubeconfig();
    await this.startApiServer();
    await waitUntil("the default namespace", () => this.api.get(target("v1", "Namespace", "default")));
    await prepare?.(this);
    if (this.options.controllerManager) await this.startControllerManager();
  }

  async stopApiServer(): Promise<void> {
    await this.apiServer?.stop("SIGKILL");
  }

  /** After `stopApiServer`, starts it again on the same port and data. */
  async startApiServer(): Promise<void> {
    const { address = "127.0.0.1", controllerManager, apiServerFlags = [] } = this.options;
    const flags = [
      ...[`--etcd-servers=${this.etcdUrl}`, `--secure-port=${this.port}`],
      ...[`--bind-address=${address}`, `--advertise-address=${address}`],
      ...[`--tls-cert-file=${this.file("server.crt")}`, `--tls-private-key-file=${this.file("server.key")}`],
      ...[`--client-ca-file=${this.caFile}`, `--token-auth-file=${this.file("tokens.csv")}`],
      ...["--service-cluster-ip-range=10.96.0.0/16", "--allow-privileged", "--authorization-mode=Node,RBAC"],
      "--service-account-issuer=https://kubernetes.default.svc",
      `--service-account-key-file=${this.file("accounts.key")}`,
      `--service-account-signing-key-file=${this.file("accounts.key")}`,
      ...["--profiling=false", "--enable-priority-and-fairness=false"],
      ...(controllerManager ? [] : ["--disable-admission-plugins=ServiceAccount"]),
      ...(this.options.address ? [] : ["--endpoint-reconciler-type=none", this.egressFlag()]),
      ...this.auditFlags(),
      ...apiServerFlags,
    ];
    const server = this.startDaemon("kube-apiserver", program("kube-apiserver"), flags, { GOGC: "200" });
    this.apiServer = server;
    const isReady = async (): Promise<boolean> => {
      server.assertRunning();
      return (await this.api.send("GET", "/readyz")).code === 200;
    };
    await waitUntil("kube-apiserver", isReady, { timeoutMs: 180_000, intervalMs: 200 });
  }

  private async startControllerManager(): Promise<void> {
    const { controllerManager } = this.options;
    const manager = this.startDaemon(
      "kube-controller-manager",
      program("kube-controller-manager"),
      [
        ...[`--kubeconfig=${this.kubeconfig}`, "--leader-elect=false", "--secure-port=0", "--profiling=false"],
        `--controllers=${typeof controllerManager === "object" ? ["serviceaccount", ...controllerManager].join(",") : "*"}`,
        ...["--use-service-account-credentials", "--kube-api-qps=500", "--kube-api-burst=1000"],
        ...[`--service-account-private-key-file=${this.file("accounts.key")}`, `--root-ca-file=${this.caFile}`],
        ...[`--cluster-signing-cert-file=${this.caFile}`, `--cluster-signing-key-file=${this.file("ca.key")}`],
      ],
      { GOGC: "300" },
    );
    const isReady = (): Promise<JsonObject | undefined> => {
      manager.assertRunning();
      return this.api.get(target("v1", "ServiceAccount", "default", "default"));
    };
    await waitUntil("kube-controller-manager", isReady, { timeoutMs: 180_000, intervalMs: 200 });
  }

  async stop(): Promise<void> {
    await Promise.all(this.daemons.map((daemon) => daemon.stop("SIGKILL")));
    this.client?.close();
    this.router.close();
    process.off("exit", this.removeState);
    this.removeState();
  }

  private readonly removeState = (): void => rmSync(this.folder, { recursive: true, force: true, maxRetries: 3 });

  private file(name: string): string {
    return join(this.folder, name);
  }

  private write(name: string, content: string | JsonObject): string {
    writeFileSync(this.file(name), typeof content === "string" ? content : JSON.stringify(content), { mode: 0o600 });
    return this.file(name);
  }

  private async writeCredentials(): Promise<void> {
    const users = [
      `${this.token},kubernetes-admin,admin,system:masters`,
      `${this.kubeadmToken},kubernetes-admin,,kubeadm:cluster-admins`,
    ];
    this.write("tokens.csv", `${users.join("\n")}\n`);
    const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
    this.write("accounts.key", privateKey.export({ type: "sec1", format: "pem" }).toString());
    const issue = (name: string, ...extra: string[]): Promise<string> =>
      output(program("openssl"), [
        ...["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "30"],
        ...["-subj", `/CN=${name}`, "-keyout", this.file(`${name}.key`), "-out", this.file(`${name}.crt`), ...extra],
      ]);
    await issue("ca");
    const names = `IP:127.0.0.1,IP:10.96.0.1,IP:${this.options.address ?? "127.0.0.1"},DNS:localhost,DNS:kubernetes.default.svc`;
    const extensions = ["-addext", `subjectAltName=${names}`, "-addext", "basicConstraints=CA:FALSE"];
    await issue("server", "-CA", this.caFile, "-CAkey", this.file("ca.key"), ...extensions);
  }

  private egressFlag(): string {
    const connection = { proxyProtocol: "HTTPConnect", transport: { uds: { udsName: this.router.socketPath } } };
    const config = this.write("egress.json", {
      apiVersion: "apiserver.k8s.io/v1beta1",
      kind: "EgressSelectorConfiguration",
      egressSelections: [{ name: "cluster", connection }],
    });
    return `--egress-selector-config-file=${config}`;
  }

  private auditFlags(): string[] {
    if (!this.options.audit) return [];
    const verbs = this.options.audit === "all" ? [] : ["create", "update", "patch", "delete", "deletecollection"];
    const policy = this.write("audit-policy.json", {
      apiVersion: "audit.k8s.io/v1",
      kind: "Policy",
      omitStages: ["RequestReceived"],
      rules: [
        { level: "None", users: ["system:apiserver"] },
        { level: "Metadata", verbs },
      ],
    });
    return [`--audit-policy-file=${policy}`, `--audit-log-path=${this.file("audit.log")}`, "--audit-log-maxsize=2000"];
  }
}

export async function startControlPlane(options: ControlPlaneOptions = {}, prepare?: Prepare): Promise<ControlPlane> {
  const plane = new ControlPlane(await freePort(), options);
  try {
    await plane.start(prepare);
  } catch (error) {
    await plane.stop();
    throw error;
  }
  return plane;
}
