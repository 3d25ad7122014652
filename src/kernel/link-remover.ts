import { SerialQueue } from "../host/serial-queue.ts";
import { deleteLinks, findLink } from "./links.ts";
import { NETLINK_ROUTE, NetlinkSocket } from "./netlink/socket.ts";

/** Deletes links by name in the background. Those asked for during one deletion go together in the next. */
export class LinkRemover {
  private readonly socket = new NetlinkSocket(NETLINK_ROUTE);
  private readonly queue = new SerialQueue();
  private next: { names: Set<string>; done: Promise<void> } | undefined;

  remove(names: readonly string[]): Promise<void> {
    this.next ??= { names: new Set(), done: this.queue.run(() => this.removeBatch()) };
    for (const name of names) this.next.names.add(name);
    return this.next.done;
  }

  private removeBatch(): Promise<void> {
    const links = [...(this.next?.names ?? [])].flatMap((name) => findLink(this.socket, name) ?? []);
    this.next = undefined;
    return deleteLinks(this.socket, links);
  }
}
