import { randomUUID } from "node:crypto";
import type { HostRoot } from "../host-root.ts";
import { GrpcClient, GrpcError } from "./grpc.ts";

/** The few fields of the CRI that upkeep uses, by their numbers on the wire. */
const SCHEMA = `
  message Version { string runtime_name = 2; }
  message StatusRequest { bool verbose = 1; }
  message Status { map<string, string> info = 2; }
  message ImageSpec { string image = 1; }
  message ImageRequest { ImageSpec image = 1; }
  message Image { string id = 1; }
  message ImageStatus { Image image = 1; }
  message FilesystemId { string mountpoint = 1; }
  message Filesystem { FilesystemId fs_id = 2; }
  message ImageFsInfo { repeated Filesystem image_filesystems = 1; }
  message Metadata { string name = 1; string uid = 2; string namespace = 3; }
  message Namespaces { int32 network = 1; }
  message Security { Namespaces namespace_options = 1; }
  message Linux { Security security_context = 2; }
  message SandboxConfig { Metadata metadata = 1; map<string, string> labels = 6; Linux linux = 8; }
  message RunRequest { SandboxConfig config = 1; }
  message SandboxId { string id = 1; }
  message SandboxState { int32 state = 1; }
  message Filter { SandboxState state = 2; map<string, string> label_selector = 3; }
  message ListRequest { Filter filter = 1; }
  message Sandboxes { repeated SandboxId items = 1; }
`;

const NODE_NAMESPACE = 2;
const READY = 0;
const TRIAL_LABELS = { "holdfast.dev/trial": "true" };

/** Any container runtime, through the interface that the kubelet uses. */
export class Cri {
  readonly host: HostRoot;
  readonly socket: string;
  private readonly client: GrpcClient;

  constructor(host: HostRoot, socket: string) {
    this.host = host;
    this.socket = socket;
    this.client = new GrpcClient(host.path(socket), SCHEMA);
  }

  async runtimeName(): Promise<string> {
    return (await this.runtime<{ runtimeName: string }>("Version", ["Empty", "Version"], {}, 10_000)).runtimeName;
  }

  /** containerd 1 and CRI-O name the sandbox image in their verbose status. */
  async config(): Promise<{ sandboxImage?: string; containerdRootDir?: string }> {
    const { info } = await this.runtime<{ info: Record<string, string> }>("Status", ["StatusRequest", "Status"], {
      verbose: true,
    });
    return JSON.parse(info.config ?? "{}");
  }

  async imageId(image: string): Promise<string | undefined> {
    return (await this.images<{ image: { id: string } | null }>("ImageStatus", "ImageStatus", image)).image?.id;
  }

  async imageFolder(): Promise<string | undefined> {
    const { imageFilesystems } = await this.client.call<{
      imageFilesystems: { fsId: { mountpoint: string } | null }[];
    }>({ method: "runtime.v1.ImageService/ImageFsInfo", types: ["Empty", "ImageFsInfo"] }, {});
    return imageFilesystems[0]?.fsId?.mountpoint;
  }

  async removeImage(image: string): Promise<void> {
    await this.images("RemoveImage", "Empty", image);
  }

  async pullImage(image: string): Promise<void> {
    await this.images("PullImage", "Empty", image);
  }

  async hasReadySandbox(): Promise<boolean> {
    return (await this.sandboxes({ state: { state: READY } })).length > 0;
  }

  /**
   * Starts and removes an empty sandbox on the host's network, which needs no CNI. Gives the runtime's error, if any.
   */
  async trySandbox(): Promise<string | undefined> {
    const config = {
      metadata: { name: "holdfast-trial", namespace: "holdfast-trial", uid: randomUUID() },
      labels: TRIAL_LABELS,
      linux: { securityContext: { namespaceOptions: { network: NODE_NAMESPACE } } },
    };
    try {
      await this.runtime("RunPodSandbox", ["RunRequest", "Empty"], { config }, 120_000);
      return undefined;
    } catch (error) {
      if (error instanceof GrpcError) return error.message;
      throw error;
    } finally {
      // By label, to include one that a killed predecessor left. The kubelet may have removed it first.
      for (const { id } of await this.sandboxes({ labelSelector: TRIAL_LABELS })) {
        for (const method of ["StopPodSandbox", "RemovePodSandbox"]) {
          await this.runtime(method, ["SandboxId", "Empty"], { id }).catch(() => {});
        }
      }
    }
  }

  private async sandboxes(filter: object): Promise<{ id: string }[]> {
    return (await this.runtime<{ items: { id: string }[] }>("ListPodSandbox", ["ListRequest", "Sandboxes"], { filter }))
      .items;
  }

  private runtime<Response>(
    name: string,
    types: [string, string],
    request: object,
    timeoutMs = 30_000,
  ): Promise<Response> {
    return this.client.call({ method: `runtime.v1.RuntimeService/${name}`, types, timeoutMs }, request);
  }

  private images<Response>(name: string, response: string, image: string): Promise<Response> {
    const method = `runtime.v1.ImageService/${name}`;
    return this.client.call({ method, types: ["ImageRequest", response], timeoutMs: 300_000 }, { image: { image } });
  }
}
