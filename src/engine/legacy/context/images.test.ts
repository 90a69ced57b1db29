import { expect, test } from "vitest";
import { requestFor } from "../../../../test/support/engine.ts";
import { stringAt } from "../../../values/json.ts";
import { DEFAULT_SETTINGS } from "../../policy.ts";
import { imagesVariable } from "./images.ts";

const podWith = (image) => ({ apiVersion: "v1", kind: "Pod", spec: { containers: [{ name: "c", image }] } });

function read(request, settings = DEFAULT_SETTINGS) {
  let steps = 0;
  const images = imagesVariable(request, undefined, { settings, host: { spend: (more) => (steps += more) } });
  return { steps, reference: stringAt(images, "containers", "c", "reference") };
}

test("every rule that reads a request's images pays the same", () => {
  const request = requestFor(podWith("a"));
  const first = read(request);
  expect(first.steps).toBeGreaterThan(0);
  expect(read(request)).toEqual(first);
});

test("another request about the same object, or other settings, get images of their own", () => {
  const pod = podWith("a");
  expect(read(requestFor(pod)).reference).toBe("docker.io/a:latest");
  pod.spec.containers[0].image = "b";
  const request = requestFor(pod);
  expect(read(request).reference).toBe("docker.io/b:latest");
  expect(read(request, { ...DEFAULT_SETTINGS, defaultRegistry: "example.com" }).reference).toBe("example.com/b:latest");
});
