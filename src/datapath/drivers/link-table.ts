import type { LinkRemover } from "../../kernel/link-remover.ts";
import { findLink, type Link, listLinks } from "../../kernel/links.ts";
import type { NetlinkSocket } from "../../kernel/netlink/socket.ts";
import { ownLink } from "../layout.ts";

/** The node's links as last read, so that drivers can turn names into indexes and back without asking the kernel. */
export class LinkTable {
  private readonly byName = new Map<string, Link>();
  private readonly byIndex = new Map<number, Link>();
  /** Name → index, for pods' links and tun0, once whoever made them has handed them over. */
  private readonly claimed = new Map<string, number>();
  private readonly deletions = new Map<string, Promise<void>>();

  constructor(
    private readonly socket: NetlinkSocket,
    private readonly remover: Pick<LinkRemover, "remove">,
  ) {}

  read(): void {
    this.byName.clear();
    this.byIndex.clear();
    for (const link of listLinks(this.socket)) if (!this.deletions.has(link.name)) this.put(link);
  }

  all(): Link[] {
    return [...this.byName.values()];
  }

  /** Never asks the kernel, so it can be used for every notification. */
  known(link: string | number): Link | undefined {
    return typeof link === "string" ? this.byName.get(link) : this.byIndex.get(link);
  }

  find(link: string | number): Link | undefined {
    const found = this.known(link) ?? findLink(this.socket, link);
    if (!found || this.deletions.has(found.name)) return undefined;
    this.put(found);
    return found;
  }

  put(link: Link): void {
    this.drop(link.name);
    this.byName.set(link.name, link);
    this.byIndex.set(link.index, link);
  }

  /** Gives whether it takes the place of another link of that name. */
  claim(link: Link): boolean {
    const replaces = (this.claimed.get(link.name) ?? link.index) !== link.index;
    this.claimed.set(link.name, link.index);
    this.put(link);
    return replaces;
  }

  release(name: string): void {
    this.claimed.delete(name);
    this.drop(name);
  }

  releaseAll(): void {
    this.claimed.clear();
  }

  isClaimed(name: string): boolean {
    const index = this.claimed.get(name);
    return index !== undefined && this.byName.get(name)?.index === index;
  }

  /** Whether every address and permanent neighbour on it is ours. */
  isExclusive(name: string): boolean {
    const own = ownLink(name);
    return own !== undefined && !own.shared && (own.madeBy === "dataplane" || this.isClaimed(name));
  }

  /** Deleting a link takes tens of milliseconds, so it runs in the background. The link counts as gone at once. */
  delete(name: string): void {
    if (this.deletions.has(name)) return;
    this.drop(name);
    const deletion = this.remover.remove([name]);
    // A failure is thrown by `deletionsEnded`.
    deletion.catch(() => undefined);
    this.deletions.set(name, deletion);
  }

  isBeingDeleted(name: string): boolean {
    return this.deletions.has(name);
  }

  /** Gives whether there were any to wait for. */
  async deletionsEnded(): Promise<boolean> {
    const deletions = [...this.deletions];
    try {
      await Promise.all(deletions.map(([, deletion]) => deletion));
    } finally {
      for (const [name] of deletions) this.deletions.delete(name);
    }
    return deletions.length > 0;
  }

  private drop(name: string): void {
    const link = this.byName.get(name);
    this.byName.delete(name);
    if (link) this.byIndex.delete(link.index);
  }
}
