import { destination, type Logger, pino } from 'pino';

export type Log = Logger;

/** JSON lines on standard error, since standard output is for results. */
export function createLog(level: string): Log {
  const options = { level, base: null, formatters: { level: (label: string) => ({ level: label }) } };
  return pino({ ...options, timestamp: pino.stdTimeFunctions.isoTime }, destination({ fd: 2, sync: true }));
}
