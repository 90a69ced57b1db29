import { inPackage, message, service } from "./grpc.ts";

/** The calls and fields of the Container Runtime Interface that Keelson uses. */
export const CRI_SCHEMA = inPackage("runtime.v1", {
  Empty: message({}),
  ImageSpec: message({ image: [1, "string"] }),
  Image: message({
    id: [1, "string"],
    tags: [2, "string", "repeated"],
    digests: [3, "string", "repeated"],
    bytes: [4, "uint64"],
    pinned: [8, "bool"],
  }),
  ImageRequest: message({ image: [1, "ImageSpec"] }),
  ImageReply: message({ image: [1, "Image"] }),
  Images: message({ images: [1, "Image", "repeated"] }),
  FilesystemId: message({ mountpoint: [1, "string"] }),
  Filesystem: message({ id: [2, "FilesystemId"] }),
  Filesystems: message({ ofImages: [1, "Filesystem", "repeated"] }),
  Container: message({ id: [1, "string"], image: [4, "ImageSpec"], imageRef: [5, "string"], imageId: [10, "string"] }),
  Containers: message({ containers: [1, "Container", "repeated"] }),
  Mount: message({ image: [9, "ImageSpec"] }),
  ContainerState: message({ mounts: [14, "Mount", "repeated"] }),
  ContainerReply: message({ status: [1, "ContainerState"] }),
  Sandbox: message({ id: [1, "string"] }),
  Sandboxes: message({ items: [1, "Sandbox", "repeated"] }),
  IdRequest: message({ id: [1, "string"], verbose: [2, "bool"] }),
  StatusRequest: message({ verbose: [1, "bool"] }),
  Details: message({ info: [2, "string", "map"] }),
  ImageService: service({
    ListImages: ["Empty", "Images"],
    ImageStatus: ["ImageRequest", "ImageReply"],
    RemoveImage: ["ImageRequest", "Empty"],
    ImageFsInfo: ["Empty", "Filesystems"],
  }),
  RuntimeService: service({
    ListContainers: ["Empty", "Containers"],
    ContainerStatus: ["IdRequest", "ContainerReply"],
    ListPodSandbox: ["Empty", "Sandboxes"],
    PodSandboxStatus: ["IdRequest", "Details"],
    Status: ["StatusRequest", "Details"],
  }),
});
