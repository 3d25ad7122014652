import type { HostRoot } from "../host-root.ts";
import { ALREADY_EXISTS, GrpcClient, GrpcError, ignoring, NOT_FOUND } from "./grpc.ts";
import type { ContentStore } from "./verify.ts";

/** The few fields of containerd's API that upkeep uses, by their numbers on the wire. */
const SCHEMA = `
  message Named { string name = 1; }
  message Descriptor { string digest = 2; }
  message Image { Descriptor target = 3; }
  message ImageReply { Image image = 1; }
  message Blob { string digest = 1; }
  message Chunk { bytes data = 2; }
  message Info { map<string, string> labels = 5; }
  message InfoReply { Info info = 1; }
  message Lease { string id = 1; }
  message LeaseDeletion { string id = 1; bool sync = 2; }
  message Resource { string id = 1; string type = 2; }
  message LeasedResource { string id = 1; Resource resource = 2; }
`;

const NAMESPACE = "k8s.io";
const REPAIR_LEASE = "holdfast-sandbox-image";
const REFERENCE_LABEL = /^containerd\.io\/gc\.ref\.(content|snapshot)(?:\.([^/]*))?/;

/** containerd's own image and content stores, which the CRI does not show. */
export class Containerd implements ContentStore {
  private readonly host: HostRoot;
  private readonly socket: string;
  private readonly client: GrpcClient;

  constructor(host: HostRoot, socket: string) {
    this.host = host;
    this.socket = socket;
    this.client = new GrpcClient(host.path(socket), SCHEMA, { "containerd-namespace": NAMESPACE });
  }

  /** The digest of an image's manifest or index, if the image is there. */
  async imageDigest(name: string): Promise<string | undefined> {
    type Reply = { image: { target: { digest: string } } };
    const reply = this.call<Reply>("images.v1.Images/Get", ["Named", "ImageReply"], { name });
    return (await reply.catch(ignoring(NOT_FOUND)))?.image.target.digest;
  }

  async read(digest: string, receive: (data: Uint8Array) => void): Promise<boolean> {
    const call = { method: "containerd.services.content.v1.Content/Read", types: ["Blob", "Chunk"] } as const;
    try {
      await this.client.stream<{ data: Uint8Array }>(call, { digest }, ({ data }) => receive(data));
      return true;
    } catch (error) {
      if (error instanceof GrpcError && error.status === NOT_FOUND) return false;
      throw error;
    }
  }

  async hasRecord(digest: string): Promise<boolean> {
    return (await this.labels(digest)) !== undefined;
  }

  /**
   * Removes bad blobs and nothing else. Whatever only they refer to would be collected as garbage, so it is leased
   * until `release`.
   */
  async remove(digests: readonly string[]): Promise<void> {
    await this.createLease(REPAIR_LEASE);
    for (const digest of digests) await this.leaseChildren(digest, digests);
    for (const digest of digests) {
      // An earlier repair may have leased what has since gone bad.
      const leased = { id: REPAIR_LEASE, resource: { id: digest, type: "content" } };
      await this.call("leases.v1.Leases/DeleteResource", ["LeasedResource", "Empty"], leased).catch(
        ignoring(NOT_FOUND),
      );
      await this.call("content.v1.Content/Delete", ["Blob", "Empty"], { digest }).catch(ignoring(NOT_FOUND));
    }
    // The file stays on disk, where a pull would adopt it again, until garbage is collected. Deleting a lease forces
    // that.
    await this.createLease(`${REPAIR_LEASE}-collect`);
    await this.deleteLease(`${REPAIR_LEASE}-collect`);
  }

  release(): Promise<void> {
    return this.deleteLease(REPAIR_LEASE);
  }

  async importArchive(path: string): Promise<void> {
    await this.host.run("ctr", ["--address", this.socket, "--namespace", NAMESPACE, "images", "import", path]);
  }

  private async leaseChildren(digest: string, bad: readonly string[]): Promise<void> {
    for (const [label, id] of Object.entries((await this.labels(digest)) ?? {})) {
      const [, kind, snapshotter] = REFERENCE_LABEL.exec(label) ?? [];
      if (!kind || bad.includes(id)) continue;
      const resource = { id, type: kind === "content" ? kind : `snapshots/${snapshotter}` };
      await this.call("leases.v1.Leases/AddResource", ["LeasedResource", "Empty"], { id: REPAIR_LEASE, resource });
    }
  }

  private async labels(digest: string): Promise<Record<string, string> | undefined> {
    type Reply = { info: { labels: Record<string, string> } };
    const reply = this.call<Reply>("content.v1.Content/Info", ["Blob", "InfoReply"], { digest });
    return (await reply.catch(ignoring(NOT_FOUND)))?.info.labels;
  }

  private async createLease(id: string): Promise<void> {
    await this.call("leases.v1.Leases/Create", ["Lease", "Empty"], { id }).catch(ignoring(ALREADY_EXISTS));
  }

  private async deleteLease(id: string): Promise<void> {
    await this.call("leases.v1.Leases/Delete", ["LeaseDeletion", "Empty"], { id, sync: true }).catch(
      ignoring(NOT_FOUND),
    );
  }

  private call<Response>(method: string, types: [string, string], request: object): Promise<Response> {
    return this.client.call({ method: `containerd.services.${method}`, types }, request);
  }
}
