import { changeLink, findLink, LOOPBACK_IFINDEX } from "../../../kernel/links.ts";
import type { NetlinkSocket } from "../../../kernel/netlink/socket.ts";
import type { Step } from "../step.ts";

/** Keeps the node's lo up. It needs no plan, because with lo down the API server may be out of reach. */
export function loopbackStep(socket: NetlinkSocket): Step {
  return {
    name: "loopback",
    role: "optional",
    isAffectedBy: (event) => event.kind === "link" && event.link.index === LOOPBACK_IFINDEX,
    run() {
      const loopback = findLink(socket, LOOPBACK_IFINDEX);
      if (!loopback || loopback.up) return {};
      changeLink(socket, loopback, { up: true });
      return { repairs: [{ cause: "loopback-down", detail: "set the node's lo up" }] };
    },
  };
}
