import { z } from 'zod';
import { sealFact } from '../../shared/facts/envelope.ts';
import { parseDcgmiDiag } from '../../shared/formats/dcgmi-diag.ts';
import type { DcgmSpec } from '../../shared/gen/gpugate/v1/peer.ts';
import { transcriptOf, unparsed } from '../probes/probe.ts';
import type { PeerContext, Prepared } from './peer.ts';
import { beating, readyToRun, validated } from './peer.ts';

const specSchema = z.object({ level: z.int().min(1).max(4) });

/** By level. Each is well over what NVIDIA gives for eight GPUs. */
const DEADLINE_MINUTES = [5, 30, 120, 360];

export async function prepareDcgm(wireSpec: DcgmSpec, context: PeerContext): Promise<Prepared> {
  const { level } = validated(specSchema, wireSpec);
  // DCGM refuses to test GPUs that another process has open.
  await context.workers.clear();

  return readyToRun(async (_rendezvous, deadlineMs, onProgress) => {
    const args = ['diag', '-r', String(level), '-j'];
    const command = {
      program: 'dcgmi',
      args,
      deadlineMs: (DEADLINE_MINUTES[level - 1] ?? 0) * 60_000,
      graceMs: 10_000,
      signal: context.signal,
    };
    const result = await beating(context, deadlineMs, onProgress, context.host.run(command));
    // It exits with an error whenever a test fails, so only the report counts.
    const report = result.value && parseDcgmiDiag(result.value.stdout);
    return sealFact(
      'dcgm',
      result.error ? result : report ? { value: report } : unparsed('dcgmi', result.value),
      transcriptOf(['dcgmi', ...args], result),
    );
  });
}
