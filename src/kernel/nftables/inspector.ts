import { SerialQueue } from "../../host/serial-queue.ts";
import { errorCode } from "../../model/errors.ts";
import { NETLINK_NETFILTER, NetlinkSocket } from "../netlink/socket.ts";
import { deleteElements } from "./elements.ts";
import { Transaction } from "./protocol.ts";
import { readElements, readPacketCounts } from "./reader.ts";
import type { DesiredSet } from "./ruleset.ts";

/** Reaches what packets write into the table, beside the commits and without holding them up. */
export class NftInspector {
  private readonly socket = new NetlinkSocket(NETLINK_NETFILTER);
  private readonly queue = new SerialQueue();

  /** Key → packets, for a set with `counter`. Empty if the set is not in the kernel. */
  readCounters(set: DesiredSet): Promise<Map<string, number>> {
    return this.use((socket) => readPacketCounts(socket, set).catch((error: unknown) => absent(error, new Map())));
  }

  /** Deletes the elements of a dynamic set that `shouldDelete` picks by key. */
  purge(set: DesiredSet, shouldDelete: (key: string) => boolean): Promise<void> {
    return this.use(async (socket) => {
      const elements = await readElements(socket, set).catch((error: unknown) => absent(error, new Map()));
      // One each, because an element that has just expired fails its whole transaction.
      for (const key of [...elements.keys()].filter(shouldDelete)) {
        const transaction = new Transaction();
        deleteElements(transaction, set, [key]);
        await socket
          .requestInBackground(`purge set ${set.name}`, transaction.finish())
          .catch((error: unknown) => absent(error, undefined));
      }
    });
  }

  /** Runs `work` with sole use of the socket. */
  use<T>(work: (socket: NetlinkSocket) => Promise<T>): Promise<T> {
    return this.queue.run(() => work(this.socket));
  }
}

function absent<T>(error: unknown, fallback: T): T {
  if (errorCode(error) === "ENOENT") return fallback;
  throw error;
}
