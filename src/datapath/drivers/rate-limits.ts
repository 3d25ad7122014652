import { limitRate, listQdiscs, removeRateLimit } from "../../kernel/traffic-control.ts";
import { ownLink } from "../layout.ts";
import { type Driver, indexOf } from "./driver.ts";

/** A token bucket on what a link sends. */
export interface RateLimitObject {
  readonly kind: "rate-limit";
  readonly link: string;
  readonly bytesPerSecond: number;
}

export const RATE_LIMITS: Driver<RateLimitObject> = {
  key: ({ link }) => link,
  describe: ({ link, bytesPerSecond }) => `limit of ${8 * bytesPerSecond} bit/s on ${link}`,
  linksOf: ({ link }) => [link],
  isOurs: ({ link }) => ownLink(link) !== undefined,

  list: ({ socket, links }) =>
    listQdiscs(socket).flatMap(({ linkIndex, bytesPerSecond }) => {
      const link = links.known(linkIndex)?.name;
      return link && bytesPerSecond !== undefined ? [{ kind: "rate-limit", link, bytesPerSecond }] : [];
    }),
  add: (kernel, { link, bytesPerSecond }) => limitRate(kernel.socket, indexOf(kernel, link), bytesPerSecond),
  remove({ socket, links }, object) {
    const link = links.known(object.link);
    if (link) removeRateLimit(socket, link.index);
  },
  notice(event, { links }) {
    if (event.kind !== "qdisc" || event.qdisc.side !== "root") return undefined;
    const { linkIndex, bytesPerSecond } = event.qdisc;
    const link = links.known(linkIndex)?.name;
    if (!link) return undefined;
    // A link has one root qdisc, so any other kind has replaced ours.
    const deleted = event.deleted || bytesPerSecond === undefined;
    return { object: { kind: "rate-limit", link, bytesPerSecond: bytesPerSecond ?? 0 }, deleted };
  },
};
