import { message } from "./netlink/message.ts";
import { ignoring, NetlinkSocket } from "./netlink/socket.ts";

const NETLINK_GENERIC = 16;
const GENL_ID_CTRL = 16;
const CTRL_CMD_GETFAMILY = 3;
const CTRL_ATTR_FAMILY_NAME = 2;

/** Asking makes the kernel load the module that provides it, if it has one. */
export function hasGenericFamily(name: string): boolean {
  using socket = new NetlinkSocket(NETLINK_GENERIC);
  const request = message(GENL_ID_CTRL, 0, Uint8Array.of(CTRL_CMD_GETFAMILY, 1, 0, 0), (writer) =>
    writer.text(CTRL_ATTR_FAMILY_NAME, name),
  );
  return ignoring(["ENOENT"], () => socket.request(`look for ${name}`, request)) !== undefined;
}
