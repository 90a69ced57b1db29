import { type handleUnaryCall, Server, ServerCredentials } from "@grpc/grpc-js";

/** A protobuf message by field number, written apart from Keelson's schemas so that it can show their mistakes. */
export type Message = { readonly [field: number]: Value | readonly Value[] };
type Value = string | number | Message;

function varint(value: number): number[] {
  return value < 128 ? [value] : [(value & 127) | 128, ...varint(Math.floor(value / 128))];
}

export function encode(message: Message): Buffer {
  const fields = Object.entries(message).flatMap(([id, values]) =>
    [values].flat().map((value: Value) => {
      if (typeof value === "number") return Buffer.from([...varint(Number(id) << 3), ...varint(value)]);
      const bytes = typeof value === "string" ? Buffer.from(value) : encode(value);
      return Buffer.concat([Buffer.from([...varint((Number(id) << 3) | 2), ...varint(bytes.length)]), bytes]);
    }),
  );
  return Buffer.concat(fields);
}

export const same = (bytes: Buffer): Buffer => bytes;

export interface CriServer {
  readonly socket: string;
  close(): void;
}

const METHODS = {
  ImageService: ["ListImages", "ImageStatus", "RemoveImage", "ImageFsInfo"],
  RuntimeService: ["ListContainers", "ContainerStatus", "ListPodSandbox", "PodSandboxStatus", "Status"],
};

/** Serves the calls that Keelson makes, as bytes. `path` ends with the method's name. */
export async function serveCri(
  socket: string,
  answer: (path: string, request: Buffer) => Promise<Buffer>,
): Promise<CriServer> {
  const server = new Server();
  for (const [service, methods] of Object.entries(METHODS)) {
    for (const path of methods.map((method) => `/runtime.v1.${service}/${method}`)) {
      const handle: handleUnaryCall<Buffer, Buffer> = ({ request }, reply) =>
        answer(path, request).then((bytes) => reply(null, bytes), reply);
      server.register(path, handle, same, same, "unary");
    }
  }
  await new Promise((resolve) => server.bindAsync(`unix://${socket}`, ServerCredentials.createInsecure(), resolve));
  return { socket, close: () => server.forceShutdown() };
}
