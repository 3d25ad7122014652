import { join } from "node:path";
import { decodeAnswer, encodeCommand, SOCKET_NAME, type WireAnswer } from "../../cni/wire.ts";
import { askLocally } from "../../host/local-socket.ts";

/** The commands on the agent's socket that are not CNI's. */
export const STATUS_COMMAND = "holdfast-status";
export const YIELD_COMMAND = "holdfast-yield";

export async function askAgent(runDir: string, command: string, timeoutMs = 5000): Promise<WireAnswer> {
  const answer = decodeAnswer(await askLocally(join(runDir, SOCKET_NAME), encodeCommand(command), timeoutMs));
  if (!answer) throw new Error("it closed the connection");
  return answer;
}
