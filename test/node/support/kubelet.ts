import { createSocket } from "node:dgram";
import { writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { booleanAt, objectsAt, stringAt, stringsAt } from "../../../src/values/json.ts";
import { labelOf, nameOf, namespaceOf } from "../../../src/values/objects.ts";
import { type Api, target } from "../../support/api.ts";
import { type ControlPlane, startControlPlane } from "../../support/control-plane.ts";
import { output } from "../../support/process.ts";
import { program } from "../../support/programs.ts";
import { waitUntil } from "../../support/wait.ts";
import { BRIDGE, type Containerd, cgroupParent, NODE_ADDRESS } from "./containerd.ts";
import { selfSigned } from "./way-out.ts";

export const NODE_NAME = "test-node";

/** Stands in for kube-proxy: each Service's address forwards to its first ready endpoint. */
async function proxyServices(api: Api, addresses: Map<string, string>, signal: AbortSignal): Promise<void> {
  const backends = new Map<string, { host: string; port: number } | undefined>();
  while (!signal.aborted) {
    const [services = [], slices = []] = await Promise.all([
      api.list(target("v1", "Service")),
      api.list(target("discovery.k8s.io/v1", "EndpointSlice")),
    ]).catch(() => []);
    for (const service of services) {
      const address = stringAt(service, "spec", "clusterIP") ?? "";
      const slice = slices.find(
        (each) =>
          namespaceOf(each) === namespaceOf(service) && labelOf(each, "kubernetes.io/service-name") === nameOf(service),
      );
      const [host] = stringsAt(
        objectsAt(slice, "endpoints").find((endpoint) => booleanAt(endpoint, "conditions", "ready")),
        "addresses",
      );
      if (!backends.has(address)) {
        const server = createServer((client) => {
          const backend = backends.get(address);
          if (!backend) return void client.destroy();
          const upstream = connect(backend).on("error", () => client.destroy());
          client
            .on("error", () => upstream.destroy())
            .pipe(upstream)
            .pipe(client);
        });
        server.listen({ host: address, port: Number(objectsAt(service, "spec", "ports")[0]?.port), signal }).unref();
      }
      backends.set(address, host ? { host, port: Number(objectsAt(slice, "ports")[0]?.port) } : undefined);
      addresses.set(`${nameOf(service)}.${namespaceOf(service)}.svc.cluster.local`, address);
    }
    await sleep(300);
  }
}

/** Stands in for CoreDNS: answers A queries for Services, and says of any other name that it does not exist. */
function serveDns(addresses: ReadonlyMap<string, string>, signal: AbortSignal): void {
  const socket = createSocket({ type: "udp4", signal }).on("message", (query, { port, address: asker }) => {
    const labels: string[] = [];
    let at = 12;
    for (let length = query[at]; length; length = query[at]) {
      labels.push(query.subarray(at + 1, at + 1 + length).toString());
      at += length + 1;
    }
    const address = addresses.get(labels.join("."));
    const answer =
      address && query.readUInt16BE(at + 1) === 1
        ? [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 5, 0, 4, ...address.split(".").map(Number)]
        : [];
    const header = [0x81, address ? 0x80 : 0x83, 0, 1, 0, Number(answer.length > 0), 0, 0, 0, 0];
    socket.send(
      Buffer.from([...query.subarray(0, 2), ...header, ...query.subarray(12, at + 5), ...answer]),
      port,
      asker,
    );
  });
  socket.bind(53, NODE_ADDRESS).unref();
}

function kubeletConfig(plane: ControlPlane, containerd: Containerd, clientCAFile: string): object {
  return {
    apiVersion: "kubelet.config.k8s.io/v1beta1",
    kind: "KubeletConfiguration",
    address: NODE_ADDRESS,
    containerRuntimeEndpoint: `unix://${containerd.socket}`,
    authentication: { x509: { clientCAFile } },
    ...{ clusterDNS: [NODE_ADDRESS], clusterDomain: "cluster.local", resolvConf: "" },
    ...{ cgroupRoot: cgroupParent(), cgroupDriver: "cgroupfs", enforceNodeAllocatable: [], failCgroupV1: false },
    ...{
      failSwapOn: false,
      protectKernelDefaults: true,
      oomScoreAdj: 0,
      makeIPTablesUtilChains: false,
      hairpinMode: "none",
    },
    volumePluginDir: join(plane.folder, "volume-plugins"),
    // So that only Keelson removes images, and a full disk evicts nothing.
    ...{
      imageGCHighThresholdPercent: 100,
      evictionHard: { "memory.available": "1Mi" },
      localStorageCapacityIsolation: false,
    },
  };
}

/** A cluster of one real node: control plane, scheduler and kubelet, on the containerd given. */
export async function startNodeCluster(containerd: Containerd, signal: AbortSignal): Promise<ControlPlane> {
  const network = [
    `link add ${BRIDGE} type bridge`,
    `link set ${BRIDGE} address 02:00:00:00:00:01 up`,
    `address add ${NODE_ADDRESS}/24 dev ${BRIDGE}`,
    "route add local 10.96.0.0/16 dev lo",
  ];
  for (const command of network) await output(program("ip"), command.split(" "));
  // With these the API server can read Pods' logs.
  const [cert, key] = await selfSigned(containerd.folder, "api-server", "/O=system:masters/CN=api-server");
  const apiServerFlags = [
    `--kubelet-client-certificate=${cert}`,
    `--kubelet-client-key=${key}`,
    "--kubelet-preferred-address-types=InternalIP",
  ];
  const plane = await startControlPlane({ controllerManager: true, address: NODE_ADDRESS, apiServerFlags });
  const config = join(plane.folder, "kubelet.json");
  writeFileSync(config, JSON.stringify(kubeletConfig(plane, containerd, cert)));
  const kubeconfig = `--kubeconfig=${plane.kubeconfig}`;
  plane.startDaemon("kube-scheduler", program("kube-scheduler"), [
    kubeconfig,
    "--leader-elect=false",
    "--secure-port=0",
  ]);
  const identity = [`--hostname-override=${NODE_NAME}`, `--node-ip=${NODE_ADDRESS}`];
  const state = [
    `--root-dir=${join(containerd.folder, "kubelet")}`,
    `--cert-dir=${join(plane.folder, "kubelet-certs")}`,
  ];
  const kubelet = plane.startDaemon("kubelet", program("kubelet"), [
    kubeconfig,
    `--config=${config}`,
    ...identity,
    ...state,
  ]);
  const addresses = new Map<string, string>();
  void proxyServices(plane.api, addresses, signal);
  serveDns(addresses, signal);
  await waitUntil("the node", async () => {
    kubelet.assertRunning();
    const node = await plane.api.get(target("v1", "Node", NODE_NAME));
    return objectsAt(node, "status", "conditions").some(({ type, status }) => type === "Ready" && status === "True");
  });
  return plane;
}
