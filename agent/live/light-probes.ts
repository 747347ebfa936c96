import { createHash } from 'node:crypto';
import { basename } from 'node:path';
import { messageOf } from '../../shared/errors.ts';
import type { Facts } from '../../shared/facts/index.ts';
import { WATCHED_COUNTERS } from '../../shared/live.ts';
import type { NodeOptions } from '../config.ts';
import { probeGpus } from '../probes/gpus.ts';
import { createReader, type Reader } from '../probes/probe.ts';
import { readProcessTable } from '../probes/process-table.ts';
import { probeRdma } from '../probes/rdma.ts';

/** Readings of load and temperature. They differ at every call, and say nothing of a GPU's health or identity. */
const LOAD =
  />-?[\d.]+ (?:%|C|W|mV|MHz|KB\/s|MiB|us)<|>(?:P\d+|(?:Not )?Active)<|<(?:timestamp|(?:device_)?current_link_gen|\w+_correctable|replay_counter)>[\w :]*/g;
const PORT_FILES = new Set(['node_guid', 'fw_ver', 'state', 'rate', ...Object.keys(WATCHED_COUNTERS)]);

/**
 * The polled probes, cut down to what tells of a change, since they run beside every job. Their facts are for digests
 * alone: addresses and most counters are left out, and readings of load may be old.
 */
export function createLightProbes(node: NodeOptions) {
  const { files } = node.host;
  const parsed = new Map<string, unknown>();
  const programs = new Map<string, string | null>();
  // A node has thousands of processes, and a stuck nvidia-smi among them is from before the start or after a timeout.
  let mayBeStuck = true;

  const readerOf = (): Reader =>
    createReader({
      ...node,
      address: null,
      logAtEnrolment: null,
      resultOf: (probe) => probe(readerOf()),
      processTable: async () => (mayBeStuck ? readProcessTable(files) : null),
    });

  function parseOnce<T>(parser: (stdout: string, stderr: string) => T, stdout: string, stderr: string): T {
    const key = createHash('sha256')
      .update((stdout + stderr).replace(LOAD, ''))
      .digest('hex');
    if (!parsed.has(key)) {
      parsed.clear();
      parsed.set(key, parser(stdout, stderr));
    }
    return parsed.get(key) as T;
  }

  async function gpus(reader: Reader): Promise<Facts> {
    const fact = await probeGpus({
      ...reader,
      parse: (parser, ...command) => reader.parse((...output) => parseOnce(parser, ...output), ...command),
    });
    mayBeStuck = fact.error?.cause === 'timeout';
    return { gpus: fact };
  }

  const rdma = async (reader: Reader): Promise<Facts> => ({
    rdma: await probeRdma({
      ...reader,
      host: { ...node.host, files: { ...files, resolve: async (path) => ({ value: path }) } },
      text: async (path) => (PORT_FILES.has(basename(path)) ? reader.text(path) : null),
    }),
  });

  return {
    read: (kind: 'gpus' | 'rdma'): Promise<Facts> =>
      ({ gpus, rdma })
        [kind](readerOf())
        .catch((error: unknown) => ({ [kind]: { error: { cause: 'unreadable', message: messageOf(error) } } })),

    /** The processes of Slurm's step daemon. It reads only those that are new, or that could still become one. */
    async stepDaemonPids(): Promise<string[]> {
      const pids = new Set(((await files.list('/proc')).value ?? []).filter((name) => /^\d+$/.test(name)));
      for (const [pid, program] of programs) if (!pids.has(pid) || program?.startsWith('slurm')) programs.delete(pid);
      for (const pid of pids) {
        if (programs.has(pid)) continue;
        const stat = (await files.read(`/proc/${pid}/stat`)).value?.toString();
        if (stat) programs.set(pid, /^\d+ \((slurm\w*)\) [^Z]/.exec(stat)?.[1] ?? null);
      }
      return [...programs].flatMap(([pid, program]) => (program === 'slurmstepd' ? pid : []));
    },
  };
}
