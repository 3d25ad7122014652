import { addAddress, deleteAddress, type LinkAddress, listAddresses } from "../../kernel/addresses.ts";
import type { Link } from "../../kernel/links.ts";
import type { Address } from "../../model/address.ts";
import { type Driver, indexOf } from "./driver.ts";

/** It brings no route with it, and skips duplicate address detection. */
export interface AddressObject {
  readonly kind: "address";
  readonly link: string;
  readonly address: Address;
  readonly length: number;
}

const toObject = ({ address, length }: LinkAddress, link: Link | undefined): AddressObject | undefined =>
  link && { kind: "address", link: link.name, address, length };

const describe = ({ link, address, length }: AddressObject): string => `address ${address}/${length} on ${link}`;

export const ADDRESSES: Driver<AddressObject> = {
  key: describe,
  describe,
  linksOf: ({ link }) => [link],
  // The kernel gives a link-local address to a link that somebody else set up.
  isOurs: ({ link, address }, { links }) => links.isExclusive(link) && !address.startsWith("fe80:"),

  list: ({ socket, links }) =>
    listAddresses(socket).flatMap((found) => toObject(found, links.known(found.linkIndex)) ?? []),
  add: (kernel, object) => addAddress(kernel.socket, { ...object, linkIndex: indexOf(kernel, object.link) }),
  remove({ socket, links }, object) {
    const link = links.known(object.link);
    if (link) deleteAddress(socket, { ...object, linkIndex: link.index });
  },
  notice(event, { links }) {
    if (event.kind !== "address") return undefined;
    const object = toObject(event.address, links.known(event.address.linkIndex));
    return object && { object, deleted: event.deleted };
  },
};
