import koffi from "koffi";

export interface Poll {
  close(): void;
}

/** Calls back whenever the descriptor has data or an error, until closed. Close this before the descriptor. */
export function pollReadable(fd: number, onReadable: () => void): Poll {
  const poll = koffi.node.poll(fd, { readable: true }, function ready(): void {
    // libuv stops polling a socket that has reported an error, such as a netlink overflow.
    poll.start({ readable: true }, ready);
    // koffi calls from outside Node's callback scope. On Node.js 26, promises and ticks would then wait for some other
    // event.
    setImmediate(() => {});
    onReadable();
  });
  return poll;
}

/** Waits until the descriptor is readable and `isDone` agrees. Gives false if the time ran out. */
export function waitReadable(fd: number, timeoutMs: number, isDone: () => boolean = () => true): Promise<boolean> {
  return new Promise((resolve) => {
    const finish = (outcome: boolean): void => {
      clearTimeout(timer);
      poll.close();
      resolve(outcome);
    };
    const timer = setTimeout(finish, timeoutMs, false);
    const poll = pollReadable(fd, () => isDone() && finish(true));
  });
}
