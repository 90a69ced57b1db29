import { randomUUID } from "node:crypto";
import { type Json, type JsonObject, objectAt, stringAt } from "../values/json.ts";
import { inPackage, message, SocketClient, service } from "./grpc.ts";
import { type ImageExport, TAR_LAYER } from "./oci-layout.ts";

const packageOf = (members: object): object => ({ nested: { v1: { nested: { Empty: message({}), ...members } } } });

/** Mounts only go back to containerd, so they stay bytes. */
const SCHEMA = inPackage("containerd.services", {
  content: packageOf({
    Request: message({ digest: [1, "string"] }),
    Blob: message({ labels: [5, "string", "map"] }),
    InfoReply: message({ info: [1, "Blob"] }),
    Chunk: message({ data: [2, "bytes"] }),
    Content: service({ Info: ["Request", "InfoReply"], Read: ["Request", "Chunk"] }),
  }),
  leases: packageOf({
    Request: message({ id: [1, "string"], labels: [3, "string", "map"] }),
    Ending: message({ id: [1, "string"], sync: [2, "bool"] }),
    Leases: service({ Create: ["Request", "Empty"], Delete: ["Ending", "Empty"] }),
  }),
  snapshots: packageOf({
    Request: message({ snapshotter: [1, "string"], key: [2, "string"], parent: [3, "string"] }),
    Reply: message({ mounts: [1, "bytes", "repeated"] }),
    Snapshots: service({ View: ["Request", "Reply"] }),
  }),
  diff: packageOf({
    Request: message({ left: [1, "bytes", "repeated"], right: [2, "bytes", "repeated"], mediaType: [3, "string"] }),
    Descriptor: message({ digest: [2, "string"] }),
    Reply: message({ diff: [3, "Descriptor"] }),
    Diff: service({ Diff: ["Request", "Reply"] }),
  }),
});

/** On an image's configuration, whose digest is the image's id: a snapshotter, and its snapshot of the top layer. */
const SNAPSHOT_LABEL = "containerd.io/gc.ref.snapshot.";
const NAMESPACE = { "containerd-namespace": "k8s.io" };

/**
 * For an image whose layers were discarded once unpacked. containerd itself packs the unpacked files as one layer, so
 * this needs no mount and no privilege beyond the socket. If this process dies, its lease expires after `lifeMs`.
 */
export function snapshotExport(socket: string, lifeMs: number): ImageExport {
  return async (id, layout, signal) => {
    const client = new SocketClient(socket, SCHEMA);
    const lease = `keelson-${randomUUID()}`;
    const leased = { headers: { ...NAMESPACE, "containerd-lease": lease }, signal };
    const labelsOf = async (digest: string): Promise<JsonObject> =>
      objectAt(await client.call("Info", { digest }, leased), "info", "labels") ?? {};
    try {
      const unpacked = Object.entries(await labelsOf(id)).find(([label]) => label.startsWith(SNAPSHOT_LABEL));
      if (!unpacked) throw new Error("containerd has not unpacked it");
      const snapshotter = unpacked[0].slice(SNAPSHOT_LABEL.length);
      const view = async (side: string, parent: Json): Promise<Json> =>
        (await client.call("View", { snapshotter, key: `${lease}-${side}`, parent }, leased)).mounts ?? [];
      const labels = { "containerd.io/gc.expire": new Date(Date.now() + lifeMs).toISOString() };
      await client.call("Create", { id: lease, labels }, { headers: NAMESPACE });
      try {
        const mediaType = `${TAR_LAYER}+gzip`;
        const sides = { left: await view("empty", ""), right: await view("image", unpacked[1]) };
        const digest = stringAt(await client.call("Diff", { ...sides, mediaType }, leased), "diff", "digest") ?? "";
        const diffId = stringAt(await labelsOf(digest), "containerd.io/uncompressed") ?? digest;
        await layout.addLayer({ mediaType, digest, diffId }, client.chunks("Read", { digest }, leased), signal);
      } finally {
        await client.call("Delete", { id: lease, sync: true }, { headers: NAMESPACE });
      }
    } finally {
      client.close();
    }
  };
}
