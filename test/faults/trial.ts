import { setTimeout as sleep } from "node:timers/promises";

import { Random } from "../differential/random.ts";
import { configMap, installPolicies } from "../support/admission.ts";
import { target } from "../support/api.ts";
import { startApiProxy } from "../support/api-proxy.ts";
import type { AuditEvent, ControlPlane } from "../support/control-plane.ts";
import { type Server, serveKeelson, startCluster } from "../support/keelson.ts";
import { waitUntil } from "../support/wait.ts";
import { gapsIn, harmIn, unheardOf } from "./checks.ts";
import { NAMESPACES, OLD_WIDGET, POLICIES, source, TEAMS, TENANT_POLICY, WIDGET_CRD, widget } from "./fixtures.ts";
import { Network } from "./network.ts";
import { describeStep, type ProcessFault, type Step, scheduleOf } from "./schedule.ts";
import { Workload } from "./workload.ts";

export interface TrialOptions {
  readonly steps: number;
  /** The program under test, if not the built one. */
  readonly binary?: string;
}

export interface Verdict {
  readonly problems: readonly string[];
  /** Each step, with the time at which it began. */
  readonly schedule: readonly string[];
  readonly requests: readonly string[];
  readonly logs: readonly string[];
}

const CONVERGE_MS = 90_000;
/** What has converged must stay so. */
const STEADY_MS = 2_000;
const ROLES = "admission,background,reports,cleanup";
// The periodic pass over generated objects keeps its default of an hour, so it cannot hide a lost event.
const FLAGS = ["--leader-election-retry-period", "800ms", "--background-scan-interval", "15s"];

/** What a trial leaves behind. Webhooks go first, since nothing answers them any more. */
const LEFTOVERS = [
  ["admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"],
  ["kyverno.io/v1", "ClusterPolicy", "Policy"],
  ["kyverno.io/v2", "UpdateRequest"],
  ["policies.kyverno.io/v1", "ValidatingPolicy", "GeneratingPolicy"],
  ["wgpolicyk8s.io/v1alpha2", "PolicyReport", "ClusterPolicyReport"],
  ["example.com/v1", "Widget"],
  ["coordination.k8s.io/v1", "Lease"],
  ["v1", "ConfigMap", "Secret", "ServiceAccount", "Pod", "Event"],
] as const;

export async function startStage(): Promise<ControlPlane> {
  const plane = await startCluster({ audit: true });
  await plane.installCrds([WIDGET_CRD]);
  for (const name of NAMESPACES) await plane.api.create(target("v1", "Namespace", name));
  return plane;
}

/** Two replicas of every role, under one seed's workload and faults. It starts from an empty cluster. */
export class Trial {
  private readonly replicas: Server[] = [];
  private readonly started: Server[] = [];
  private readonly schedule: string[] = [];
  private readonly network: Network;
  private readonly workload: Workload;
  private kubeconfig = "";
  private auditMark = 0;

  constructor(
    private readonly plane: ControlPlane,
    private readonly seed: number,
    private readonly options: TrialOptions,
  ) {
    this.network = new Network(new Random(`network ${seed}`));
    this.workload = new Workload(plane.api, new Random(`workload ${seed}`));
  }

  async run(): Promise<Verdict> {
    const { plane, workload } = this;
    await this.clear();
    this.auditMark = plane.auditSize;
    const proxy = await startApiProxy(plane, this.network.handle);
    this.kubeconfig = proxy.kubeconfig;
    const problems = await this.play().catch((error: Error) => [error.message]);
    const crashed = this.replicas.filter(({ daemon }) => !daemon.running).map(() => "a replica ended by itself");
    await Promise.all(this.replicas.map(({ daemon }) => daemon.stop("SIGKILL")));
    proxy.close();
    return {
      problems: [...harmIn(this.auditEvents(), workload.causes), ...crashed, ...problems],
      schedule: this.schedule,
      requests: workload.log,
      logs: this.started.map(({ daemon }) => daemon.log()),
    };
  }

  private auditEvents(): AuditEvent[] {
    return this.plane.auditEvents(this.auditMark);
  }

  private async clear(): Promise<void> {
    const { api } = this.plane;
    for (const [apiVersion, ...kinds] of LEFTOVERS)
      for (const kind of kinds)
        for (const namespace of (await api.served(apiVersion, kind)).namespaced ? [...NAMESPACES, "keelson"] : [""])
          await api.call("DELETE", await api.pathOf(target(apiVersion, kind, "", namespace), "list"));
  }

  private async play(): Promise<string[]> {
    const { plane, workload } = this;
    const boards = TEAMS.map((team) => configMap("board", team));
    for (const object of [...boards, source(0), widget(OLD_WIDGET, TEAMS[0] ?? "", true, 0), TENANT_POLICY])
      await plane.api.create(object);
    await plane.routeService("keelson", "keelson-svc", () => this.replicas.map(({ webhookPort }) => webhookPort));
    await Promise.all([0, 1].map((index) => this.start(index)));
    await this.ready();
    await installPolicies(plane, ...POLICIES);
    await workload.begin();
    const before = await this.converge();
    if (before.length > 0) return before.map((gap) => `before any fault: ${gap}`);
    const end = new AbortController();
    const working = workload.run(end.signal);
    try {
      for (const step of scheduleOf(new Random(`schedule ${this.seed}`), this.options.steps)) await this.inflict(step);
    } finally {
      end.abort();
      await working;
    }
    await this.ready();
    return this.converge();
  }

  private async start(index: number): Promise<void> {
    const options = { roles: ROLES, args: FLAGS, env: { KUBECONFIG: this.kubeconfig }, binary: this.options.binary };
    const server = await serveKeelson(this.plane, { ...options, webhook: "service", waitForReady: false });
    this.replicas[index] = server;
    this.started.push(server);
  }

  private async ready(): Promise<void> {
    for (const server of this.replicas)
      await waitUntil("a replica to be ready", () => server.daemon.assertRunning() ?? server.isReady(), {
        timeoutMs: CONVERGE_MS,
      });
  }

  private async inflict(step: Step): Promise<void> {
    this.schedule.push(`${new Date().toISOString().slice(11, 23)} ${describeStep(step)}`);
    if (step.network) this.network.begin(step.network);
    if (step.process) await this.disturb(step.process, step);
    await sleep(step.process?.startsWith("pause") ? 0 : step.lastsMs);
    this.network.end();
    await sleep(step.restMs);
  }

  private async disturb(fault: ProcessFault, { replica, lastsMs }: Step): Promise<void> {
    const indexes = fault === "kill the API server" ? [] : fault.endsWith("one") ? [replica] : [0, 1];
    const daemons = indexes.flatMap((index) => this.replicas[index]?.daemon ?? []);
    for (const daemon of daemons) daemon.assertRunning();
    if (fault.startsWith("pause")) {
      for (const daemon of daemons) daemon.signal("SIGSTOP");
      await sleep(lastsMs);
      for (const daemon of daemons) daemon.signal("SIGCONT");
      return;
    }
    await Promise.all(daemons.map((daemon) => daemon.stop(fault === "stop both" ? "SIGTERM" : "SIGKILL")));
    const endsServer = fault === "kill the API server" || fault === "reboot";
    if (endsServer) await this.plane.stopApiServer();
    await Promise.all([endsServer && this.plane.startApiServer(), ...indexes.map((index) => this.start(index))]);
  }

  /** Gives the gaps that are left when time is up. */
  private async converge(): Promise<string[]> {
    const unheard = unheardOf(this.auditEvents());
    let steadyFromMs = Date.now();
    for (const deadlineMs = Date.now() + CONVERGE_MS; ; await sleep(500)) {
      const gaps = (await gapsIn(this.plane.api)).filter((gap) => !unheard.some((key) => gap.startsWith(`${key} `)));
      if (gaps.length > 0) steadyFromMs = Date.now();
      if (gaps.length > 0 ? Date.now() > deadlineMs : Date.now() - steadyFromMs >= STEADY_MS) return gaps;
    }
  }
}
