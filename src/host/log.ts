import { type DestinationStream, type Logger, pino, stdTimeFunctions } from "pino";

export type { Logger };

export const LOG_LEVELS = ["debug", "info", "warn", "error"] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

const MAX_QUEUED_BYTES = 1 << 20;

/**
 * Writes at once while the reader keeps up, so that SIGKILL loses nothing. A reader that stalls, as a runtime does on
 * a full disk, makes us drop lines, and never blocks the process.
 */
export function standardError(): DestinationStream {
  const { stderr } = process;
  if (stderr.listenerCount("error") === 0) stderr.on("error", () => undefined);
  return { write: (line) => void (stderr.writableLength < MAX_QUEUED_BYTES && stderr.write(line)) };
}

/**
 * One JSON object a line: `level`, `time`, `name` ("holdfast"), `component`, `node`, `msg`.
 * A line about a problem adds `cause` (a catalogue id), and `resolved: true` once it has ended or been repaired.
 */
export function createLogger(
  base: { component: string; node?: string },
  level: LogLevel = "info",
  stream: DestinationStream = standardError(),
): Logger {
  return pino(
    {
      level,
      base: { name: "holdfast", ...base },
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    stream,
  );
}
