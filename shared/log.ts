import { destination, type Logger, pino } from 'pino';
import { withoutTokens } from './secrets.ts';
import { oneLine } from './text.ts';
import { MiB } from './units.ts';

export type Log = Logger;

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'] as const;
export const LOG_FORMATS = ['json', 'journal'] as const;

const SYSLOG_PRIORITIES: Record<string, number> = { fatal: 2, error: 3, warn: 4, info: 6, debug: 7 };

/** Lines on standard error, since standard output is for results. */
export function createLog(level: string, format: (typeof LOG_FORMATS)[number] = 'json'): Log {
  const options = { level, base: null, formatters: { level: (label: string) => ({ level: label }) } };
  const stderr = destination({ fd: 2, sync: true, maxLength: MiB });
  // A full disk under the log must not end the daemon.
  stderr.on('error', () => {});
  const write = (json: string) => void stderr.write(withoutTokens(format === 'json' ? json : journalLinesOf(json)));
  return pino({ ...options, timestamp: pino.stdTimeFunctions.isoTime }, { write });
}

/** Plain words behind a priority. The journal adds the time. */
export function journalLinesOf(json: string): string {
  const { level, time: _time, msg, err, ...fields } = JSON.parse(json);
  const pairs = Object.entries(fields).map(
    ([key, value]) =>
      `${key}=${typeof value === 'string' && /^[\w.:/@[\],-]+$/.test(value) ? value : JSON.stringify(value)}`,
  );
  const lines = [[msg, ...pairs].join(' '), ...(err ? String(err.stack ?? JSON.stringify(err)).split('\n') : [])];
  return lines.map((line) => `<${SYSLOG_PRIORITIES[level] ?? 6}>${oneLine(line, 4000)}\n`).join('');
}
