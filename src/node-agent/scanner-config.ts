import { Settings } from "./settings.ts";

/** `components.scanner.config`, for the scanner that Keelson ships. */
export interface ScannerConfig {
  readonly cacheDir: string;
  readonly dbRepo: string;
  readonly javaDbRepo: string;
  readonly deleteFailedImages: boolean;
  readonly deleteEOLImages: boolean;
  readonly ignoreUnfixed: boolean;
  readonly types: readonly string[];
  readonly securityChecks: readonly string[];
  readonly severities: readonly string[];
  readonly ignoredStatuses: readonly string[];
  readonly totalMs: number;
  readonly perImageMs: number;
}

const HOUR_MS = 3_600_000;
const STATUSES = [
  "unknown",
  "not_affected",
  "affected",
  "fixed",
  "under_investigation",
  "will_not_fix",
  "fix_deferred",
  "end_of_life",
];

/** Throws an Error that names the field at fault. */
export function parseScannerConfig(text: string): ScannerConfig {
  const root = Settings.fromYaml(text).only(
    "runtime cacheDir dbRepo javaDbRepo deleteFailedImages deleteEOLImages vulnerabilities timeout",
  );
  const found = root.section("vulnerabilities").only("ignoreUnfixed types securityChecks severities ignoredStatuses");
  const timeout = root.section("timeout").only("total perImage");
  const cacheDir = root.text("cacheDir") || "/var/lib/trivy";
  if (!cacheDir.startsWith("/")) root.refuse("cacheDir", "expected an absolute path");
  return {
    cacheDir,
    dbRepo: root.text("dbRepo"),
    javaDbRepo: root.text("javaDbRepo"),
    // Eraser's default is true, by which a scan that fails for any reason removes the image.
    deleteFailedImages: root.flag("deleteFailedImages", false),
    deleteEOLImages: root.flag("deleteEOLImages", true),
    ignoreUnfixed: found.flag("ignoreUnfixed", false),
    types: found.texts("types", ["os", "library"], ["os", "library"]),
    securityChecks: found.texts("securityChecks", ["vuln"], ["vuln", "config", "misconfig", "secret", "license"]),
    severities: found.texts(
      "severities",
      ["CRITICAL", "HIGH", "MEDIUM", "LOW"],
      ["CRITICAL", "HIGH", "MEDIUM", "LOW", "UNKNOWN"],
    ),
    ignoredStatuses: found.texts("ignoredStatuses", [], STATUSES),
    totalMs: timeout.durationMs("total", 23 * HOUR_MS, 1),
    perImageMs: timeout.durationMs("perImage", HOUR_MS, 1),
  };
}
