import type { Link } from "../../kernel/links.ts";
import { addRoute, deleteRoute, listRoutes, type Route, RT_TABLE_MAIN } from "../../kernel/routes.ts";
import { type Driver, indexOf, type Kernel } from "./driver.ts";

/** A unicast route needs a link. */
export type RouteObject = Omit<Route, "linkIndex"> & { readonly kind: "route"; readonly link?: string | undefined };

function toObject(route: Route, link: Link | undefined): RouteObject {
  const { destination, type, gateway, metric, table } = route;
  return { kind: "route", destination, type, link: link?.name, gateway, metric, table };
}

function remove({ socket, links }: Kernel, route: RouteObject): void {
  const linkIndex = route.link === undefined ? undefined : links.known(route.link)?.index;
  if (route.link === undefined || linkIndex) deleteRoute(socket, { ...route, linkIndex });
}

function describe({
  destination,
  type = "unicast",
  link,
  gateway,
  metric,
  table = RT_TABLE_MAIN,
}: RouteObject): string {
  const via = gateway ? ` via ${gateway}` : "";
  const inTable = table === RT_TABLE_MAIN ? "" : ` table ${table}`;
  return `route ${destination}${via} ${link ? `dev ${link}` : type} metric ${metric}${inTable}`;
}

export const ROUTES: Driver<RouteObject> = {
  key: ({ destination, metric, table = RT_TABLE_MAIN }) => `${destination} ${metric} ${table}`,
  describe,
  linksOf: ({ link }) => (link ? [link] : []),
  damage: () => "routes-damaged",

  list: ({ socket, links }) =>
    listRoutes(socket).flatMap((route) => {
      const link = route.linkIndex ? links.find(route.linkIndex) : undefined;
      // Without a link it is either being deleted with its link, or a multipath route, which we never make.
      return link || route.type !== "unicast" ? [toObject(route, link)] : [];
    }),
  add(kernel, route, existing) {
    // The new route comes first, so that traffic always has one.
    addRoute(kernel.socket, { ...route, linkIndex: route.link ? indexOf(kernel, route.link) : undefined });
    if (existing) remove(kernel, existing);
  },
  remove,
  notice(event, { links }) {
    if (event.kind !== "route") return undefined;
    const { route, deleted } = event;
    // When another program's route replaces one of ours, the kernel announces only the new route.
    return { object: toObject(route, links.known(route.linkIndex ?? 0)), deleted: deleted || !route.ours };
  },
};
