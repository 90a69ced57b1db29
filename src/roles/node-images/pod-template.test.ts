import { expect, test } from "vitest";
import { Names } from "../../names.ts";
import { parseImagesConfig } from "./config.ts";
import { networkOf } from "./network.ts";
import { podTemplateOf } from "./pod-template.ts";

function podFrom(written, network) {
  const config = parseImagesConfig(JSON.stringify(written));
  const launch = { names: new Names("keelson", "keelson"), image: "keelson:test", pullSecrets: ["ours"], job: "job" };
  const { spec } = podTemplateOf({ ...launch, network, config, terms: { nodeDeadlineMs: 1500 } });
  return { ...spec, ...Object.fromEntries(spec.containers.map((container) => [container.name, container])) };
}

test("a dry run reaches the remover, and both ends of the pipe get the exclusions", () => {
  const { collector, remover } = podFrom({ manager: { dryRun: true } });
  expect(remover.args).toContain("--dry-run");
  expect(podFrom({}).remover.args).not.toContain("--dry-run");
  for (const { args } of [collector, remover])
    expect(args).toContain("--exclusions-file=/run/keelson.dev/job/exclusions.json");
});

test("with the scanner off, the collector hands straight to the remover", () => {
  const { scanner, collector } = podFrom({ components: { scanner: { enabled: false } } });
  expect(scanner).toBeUndefined();
  expect(collector.args).toContain("--scan-disabled");
});

test("a custom scanner gets Eraser's arguments, its own user and its host volumes read-only", () => {
  const volumes = [{ name: "db", hostPath: { path: "/var/db" } }];
  const { scanner } = podFrom({ components: { scanner: { image: { repo: "example.com/scan", tag: "2" }, volumes } } });
  expect(scanner.image).toBe("example.com/scan:2");
  expect(scanner.args[0]).toBe("--config=/config/controller_manager_config.yaml");
  expect(scanner.securityContext.runAsUser).toBeUndefined();
  expect(scanner.volumeMounts).toContainEqual({ name: "db", mountPath: "/var/db", readOnly: true });
});

test("only the container that must open other users' files may", () => {
  const added = (written) => podFrom(written).containers.map(({ securityContext }) => securityContext.capabilities.add);
  const may = ["DAC_OVERRIDE"];
  expect(added({})).toEqual([undefined, undefined, undefined]);
  expect(added({ manager: { runtime: "crio" } })).toEqual([undefined, may, undefined]);
  expect(added({ components: { scanner: { image: { repo: "example.com/scan" } } } })).toEqual([
    undefined,
    undefined,
    may,
  ]);
});

test("on CRI-O the scanner gets the store, read-only", () => {
  const { scanner, volumes } = podFrom({ manager: { runtime: { name: "crio", storage: "/data/crio" } } });
  expect(volumes).toContainEqual({ name: "keelson-storage", hostPath: { path: "/data/crio" } });
  expect(scanner.volumeMounts).toContainEqual(expect.objectContaining({ mountPath: "/data/crio", readOnly: true }));
});

test("the minimum age, the log level and the proxy reach the containers that heed them", async () => {
  const network = await networkOf({}, { https_proxy: "http://a$(B)@proxy:3128", OTHER: "x" });
  const { collector, scanner, remover } = podFrom({ manager: { minimumImageAge: "1h", logLevel: "warn" } }, network);
  for (const { args, volumeMounts } of [collector, remover]) {
    expect(args).toEqual(expect.arrayContaining(["--minimum-age=3600s", "--log-level=warn"]));
    expect(volumeMounts).toContainEqual({ name: "keelson-state", mountPath: "/var/lib/keelson" });
  }
  expect(scanner.env).toContainEqual({ name: "https_proxy", value: "http://a$$(B)@proxy:3128" });
  expect(JSON.stringify(podFrom({}))).not.toContain("/var/lib/keelson");
});

test("a proxy's login that the controller has from a Secret stays a reference, also by way of $(NAME)", async () => {
  const env = [
    { name: "LOGIN", valueFrom: { secretKeyRef: { name: "proxy", key: "login" } } },
    { name: "HTTPS_PROXY", value: "http://$(LOGIN)@proxy:3128" },
    { name: "http_proxy", value: "$(HTTPS_PROXY)" },
  ];
  const unrelated = { name: "TOKEN", valueFrom: { secretKeyRef: { name: "other", key: "token" } } };
  const client = { find: async () => ({ spec: { containers: [{ env: [unrelated, ...env] }] } }) };
  const url = "http://name:password@proxy:3128";
  const seen = { POD_NAME: "controller", HTTPS_PROXY: url, http_proxy: url, NO_PROXY: ".svc" };
  const { proxies } = await networkOf({ client, names: {} }, seen);
  expect(proxies).toEqual([...env, { name: "NO_PROXY", value: ".svc" }]);
});

test("the runtime's socket, pull Secrets and limits come from the configuration", () => {
  const pod = podFrom({
    manager: { runtime: "crio", pullSecrets: ["theirs", "ours"] },
    components: { remover: { request: { mem: "1Gi" }, limit: { mem: "30Mi" } } },
  });
  expect(pod.volumes[0].hostPath.path).toBe("/run/crio/crio.sock");
  expect(pod.imagePullSecrets).toEqual([{ name: "theirs" }, { name: "ours" }]);
  expect(pod.remover.resources).toEqual({ requests: { memory: "128Mi" }, limits: { memory: "128Mi" } });
  expect(pod.activeDeadlineSeconds).toBe(2);
});
