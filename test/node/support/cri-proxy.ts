import { Client, credentials } from "@grpc/grpc-js";
import { type CriServer, encode, same, serveCri } from "./protobuf.ts";

/** Field 8 of a CRI Image, set to true. */
const PINNED = [8 << 3, 1];

/** Sets `pinned` on each image of a reply that has the tag. Images are its only fields, each under 16 kB. */
function pin(reply: Buffer, tag: string): Buffer {
  const parts: Buffer[] = [];
  for (let at = 0; at < reply.length; ) {
    const [key = 0, low = 0, high = 0] = reply.subarray(at);
    const start = at + (low < 128 ? 2 : 3);
    at = start + (low < 128 ? low : (low & 127) | (high << 7));
    const image = reply.subarray(start, at);
    const body = Buffer.concat([image, Buffer.from(image.includes(tag) ? PINNED : [])]);
    parts.push(Buffer.from([key, (body.length & 127) | 128, body.length >> 7]), body);
  }
  return Buffer.concat(parts);
}

/** Passes calls on to containerd, and changes its replies. */
async function startProxy(socket: string, change: (path: string, reply: Buffer) => Buffer): Promise<CriServer> {
  const client = new Client(`unix://${socket}`, credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
  const server = await serveCri(`${socket}.proxy`, async (path, request) => {
    const reply = await new Promise<Buffer>((resolve, reject) => {
      client.makeUnaryRequest(path, same, same, request, (error, bytes) => (bytes ? resolve(bytes) : reject(error)));
    });
    return change(path, reply);
  });
  return {
    socket: server.socket,
    close() {
      server.close();
      client.close();
    },
  };
}

/** containerd before 1.6.22 never tells that an image is pinned. This adds that for one tag. */
export function startPinningProxy(socket: string, tag: string): Promise<CriServer> {
  return startProxy(socket, (path, reply) => (/ListImages|ImageStatus/.test(path) ? pin(reply, tag) : reply));
}

/** containerd before 2.1 has no image volumes. This shows one in each container's status, or else fails that call. */
export function startVolumeProxy(socket: string, image: () => string | undefined): Promise<CriServer> {
  return startProxy(socket, (path, reply) => {
    if (!path.endsWith("ContainerStatus")) return reply;
    const mounted = image();
    if (!mounted) throw new Error("no status");
    return encode({
      1: {
        14: [
          { 1: "/data", 2: "/host" },
          { 1: "/volume", 9: { 1: mounted } },
        ],
      },
    });
  });
}
