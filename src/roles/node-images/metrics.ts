import type { Sender } from "../../cluster/metrics/otlp.ts";
import { Metrics } from "../../cluster/metrics/registry.ts";
import type { NodeImagesDeps } from "./deps.ts";
import type { NodeRun } from "./node-run.ts";
import type { Progress } from "./plan.ts";

const ERASER: Sender = { resource: { "service.name": "eraser-manager" }, scope: "eraser", dropsCounterSuffix: false };
const DURATION_BOUNDS = "10,20,30,40,50,60,300,1800,3600,21600";

type Deps = Pick<NodeImagesDeps, "log" | "metrics">;

interface Sample {
  readonly name: string;
  readonly help: string;
  readonly value: number;
  readonly labels: Readonly<Record<string, string>>;
}

/** Eraser's metrics for a job that has ended, and the bytes that it reclaimed. Nodes tell theirs through their Pods' status. */
function samplesOf({ succeeded, failures }: Progress, runs: Iterable<NodeRun>, seconds: number): Sample[] {
  const sample = (name: string, help: string, value: number, labels = {}): Sample => ({ name, help, value, labels });
  return [
    sample("imagejob_run_total", "ImageJobs that have ended.", 1),
    sample("pods_completed_run_total", "Nodes on which a job succeeded.", succeeded),
    sample("pods_failed_run_total", "Nodes on which a job failed.", failures.size),
    sample("imagejob_duration_run_seconds", "How long a job took.", seconds),
    ...[...runs].flatMap(({ node, summary }) =>
      [
        sample("images_removed_run_total", "Images removed.", summary.removed, { node_name: node }),
        sample("images_reclaimed_bytes_run_total", "The size of the images removed.", summary.bytes, {
          node_name: node,
        }),
        sample("images_scanned_run_total", "Images that Trivy scanned.", summary.scanned, { node_name: node }),
        sample(
          "vulnerable_images_run_total",
          "Unused images found vulnerable or past their end of life.",
          summary.vulnerable,
          { node_name: node },
        ),
      ].filter(({ value }) => value > 0),
    ),
  ];
}

function addSamples(metrics: Metrics, samples: readonly Sample[]): void {
  for (const { name, help, value, labels } of samples) {
    if (name.endsWith("_total")) metrics.counter(name, help).with(labels).add(value);
    else metrics.histogram(name, help).with(labels).observe(value);
  }
}

/** Adds each job's figures to the process's metrics, and pushes them to the configuration's `otlpEndpoint`. */
export class JobMetrics {
  /** What one endpoint has been told. The metrics ConfigMap shapes the process's metrics, and not these. */
  private pushed?: { readonly endpoint: string; readonly metrics: Metrics };

  constructor(private readonly deps: Deps) {}

  async record(progress: Progress, runs: Iterable<NodeRun>, seconds: number, otlpEndpoint: string): Promise<void> {
    const { metrics, log } = this.deps;
    const samples = samplesOf(progress, runs, seconds);
    addSamples(metrics, samples);
    if (!otlpEndpoint) return;
    if (this.pushed?.endpoint !== otlpEndpoint) {
      this.pushed = { endpoint: otlpEndpoint, metrics: new Metrics() };
      this.pushed.metrics.configure({ bucketBoundaries: DURATION_BOUNDS });
    }
    addSamples(this.pushed.metrics, samples);
    try {
      const { pushMetricsOnce } = await import("../../cluster/metrics/otlp.ts");
      await pushMetricsOnce(this.pushed.metrics, otlpEndpoint, ERASER);
    } catch (error) {
      log.warn({ otlpEndpoint, error: String(error) }, "cannot push the job's metrics");
    }
  }
}
