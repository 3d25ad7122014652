import { spawn } from "node:child_process";

export interface RunOptions {
  readonly input?: string | Uint8Array;
  readonly env?: NodeJS.ProcessEnv;
  readonly timeoutMs?: number;
}

export interface Outcome {
  readonly status: number | null;
  readonly stdout: string;
  readonly stderr: string;
}

export const quoted = (word: string): string => `'${word.replaceAll("'", "'\\''")}'`;

/** Runs a program to its end, whatever its exit status. */
export function attempt(command: readonly string[], options: RunOptions = {}): Promise<Outcome> {
  const [program = "", ...args] = command;
  const child = spawn(program, args, {
    env: options.env,
    timeout: options.timeoutMs ?? 300_000,
    killSignal: "SIGKILL",
  });
  const stdout: string[] = [];
  const stderr: string[] = [];
  child.stdout.setEncoding("utf8").on("data", (text) => stdout.push(text));
  child.stderr.setEncoding("utf8").on("data", (text) => stderr.push(text));
  // A program may exit without reading its input; its status tells the story.
  child.stdin.on("error", () => {}).end(options.input);
  return new Promise((resolve, reject) => {
    child
      .on("error", reject)
      .on("close", (status) => resolve({ status, stdout: stdout.join(""), stderr: stderr.join("") }));
  });
}

/** Gives a program's output, and throws if it fails. */
export async function run(command: readonly string[], options: RunOptions = {}): Promise<string> {
  const { status, stdout, stderr } = await attempt(command, options);
  if (status !== 0) throw new Error(`${command.join(" ").slice(-400)} exited with ${status}: ${stdout}${stderr}`);
  return stdout;
}
