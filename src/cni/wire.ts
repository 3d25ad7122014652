/**
 * What crosses the agent's socket. A request is NUL-separated fields, ended by closing the sending side: the
 * protocol name, the command, four CNI variables, a deadline, a retry flag and the network config. An answer is "0"
 * or "1", text for standard output, and a NUL. Closing without an answer means "ask again".
 *
 * With ADD and CHECK the plugin also passes the open namespace (SCM_RIGHTS), because the runtime's path may mean
 * nothing in the agent's container. The first release's plugin passes none, and its agent discards one unread.
 *
 * During an upgrade a plugin meets an agent of another release, so this only ever gains new commands.
 */
const PROTOCOL = "holdfast/1";

export const SOCKET_NAME = "agent.sock";

export interface WireRequest {
  readonly command: string;
  readonly containerId: string;
  readonly netns: string;
  /** The namespace as the plugin opened it. Valid until the request is answered. */
  readonly netnsFd?: number | undefined;
  readonly interfaceName: string;
  readonly args: string;
  /** Milliseconds since 1970, after which the caller has given up. */
  readonly deadline: number;
  /** An earlier try of this same call may have reached an agent. */
  readonly retry: boolean;
  readonly config: string;
}

export interface WireAnswer {
  readonly ok: boolean;
  readonly text: string;
}

export function decodeRequest(data: string): WireRequest | undefined {
  const [
    protocol,
    command = "",
    containerId = "",
    netns = "",
    interfaceName = "",
    args = "",
    deadline,
    retry,
    config = "",
  ] = data.split("\0");
  if (protocol !== PROTOCOL) return undefined;
  return { command, containerId, netns, interfaceName, args, deadline: Number(deadline), retry: retry === "1", config };
}

/** For the commands that are not CNI's, which have no other fields. */
export const encodeCommand = (command: string): string => `${PROTOCOL}\0${command}`;

export const encodeAnswer = ({ ok, text }: WireAnswer): string => `${ok ? 0 : 1}${text}\0`;

export function decodeAnswer(data: string): WireAnswer | undefined {
  return data.endsWith("\0") ? { ok: data.startsWith("0"), text: data.slice(1, -1) } : undefined;
}
