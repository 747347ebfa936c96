import { fstatSync } from 'node:fs';

/** Children inherit JOURNAL_STREAM, so systemd asks that it be compared with the descriptor. */
export function writesToJournal(): boolean {
  if (!process.env.JOURNAL_STREAM) return false;
  const { dev, ino } = fstatSync(2);
  return process.env.JOURNAL_STREAM === `${dev}:${ino}`;
}
