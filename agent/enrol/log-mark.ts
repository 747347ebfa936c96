import type { DataDir } from '../../shared/data-dir.ts';
import { type BootLog, bootLogSchema } from '../../shared/facts/boot-log.ts';
import { openFacts } from '../../shared/facts/envelope.ts';
import { findJson } from '../../shared/formats/json.ts';
import type { NodeOptions } from '../config.ts';
import { runProbes } from '../probes/index.ts';

const FILE = 'kernel-log-at-enrolment.json';

/** What the kernel log held when the node joined, or was last repaired. It is kept, so that a restart never turns a new event into an old one. */
export async function logAtEnrolmentOf(
  node: NodeOptions,
  dataDir: DataDir,
  keepsMark: boolean,
): Promise<BootLog | null> {
  if (keepsMark) return bootLogSchema.safeParse(findJson(dataDir.read(FILE) ?? '')[0]?.value).data ?? null;
  const log =
    openFacts(await runProbes({ ...node, address: null, logAtEnrolment: null }, ['bootLog'])).bootLog?.value ?? null;
  dataDir.write(FILE, JSON.stringify(log), 'public');
  return log;
}
