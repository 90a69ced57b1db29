import { apiResource } from "../../kube/resources.ts";
import { LABELS, type Names } from "../../names.ts";

export const IMAGE_JOBS = apiResource("eraser.sh/v1", "ImageJob", "imagejobs", false);
export const IMAGE_LISTS = apiResource("eraser.sh/v1", "ImageList", "imagelists", false);
export const POD_TEMPLATES = apiResource("v1", "PodTemplate", "podtemplates", true);

/** The files in a job's own ConfigMap, which its Pods mount. */
export const JOB_FILES = {
  nodes: "nodes.json",
  exclusions: "exclusions.json",
  images: "images.json",
  scanner: "scanner.yaml",
  authorities: "authorities.pem",
} as const;

export function jobLabels(names: Names): Record<string, string> {
  return { ...names.managedLabels, [LABELS.component]: "image-job" };
}

export function jobSelector(names: Names): string {
  return Object.entries(jobLabels(names))
    .map(([key, value]) => `${key}=${value}`)
    .join(",");
}

/** The ConfigMap that remembers the schedule across restarts. */
export function stateName({ installation }: Names): string {
  return `${installation}-images-state`;
}
