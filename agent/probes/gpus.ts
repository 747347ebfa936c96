import { z } from 'zod';
import type { FactError } from '../../shared/facts/index.ts';
import { findJson } from '../../shared/formats/json.ts';
import { parseNvidiaSmiNvlink } from '../../shared/formats/nvidia-smi-nvlink.ts';
import { parseNvidiaSmiTopo } from '../../shared/formats/nvidia-smi-topo.ts';
import { parseNvidiaSmiXml } from '../../shared/formats/nvidia-smi-xml.ts';
import { oneLine } from '../../shared/text.ts';
import { numberIn, type Probe, type Reader, unparsed } from './probe.ts';

const OUR_CALLS = /nvidia-smi (-q -x|topo -m|nvlink -[se])$/;
const SIGKILL_BIT = 1n << 8n;

export const probeGpus: Probe<'gpus'> = async (reader) => {
  const error = await stuckCallOf(reader);
  return error
    ? { error }
    : reader.parse((stdout, stderr) => parseNvidiaSmiXml(stdout + stderr), 'nvidia-smi', '-q', '-x');
};

/** A nvidia-smi that was killed and cannot die. It may be from before a restart, and another would only join it. */
async function stuckCallOf(reader: Reader): Promise<FactError | null> {
  const sleepers = (await reader.processTable())?.filter(
    ({ program, state }) => program === 'nvidia-smi' && state === 'D',
  );
  for (const { pid, startedAtUptimeSeconds } of sleepers ?? []) {
    // Someone's long-running monitor is also old, and asleep for a moment while it dies.
    if (!OUR_CALLS.test((await reader.text(`/proc/${pid}/cmdline`))?.replaceAll('\0', ' ').trim() ?? '')) continue;
    const pending = /^ShdPnd:\s+([0-9a-f]+)$/m.exec((await reader.text(`/proc/${pid}/status`)) ?? '')?.[1] ?? '0';
    const uptimeSeconds = numberIn(await reader.text('/proc/uptime'));
    if (!(BigInt(`0x${pending}`) & SIGKILL_BIT) || uptimeSeconds === null) continue;
    const seconds = Math.round(uptimeSeconds - startedAtUptimeSeconds);
    return {
      cause: 'timeout',
      message: `nvidia-smi (pid ${pid}) has not answered for ${seconds} s, and cannot be killed`,
      stuckMs: seconds * 1000,
    };
  }
  return null;
}

// These ask the driver only once it has answered the first call, and one at a time, so that none piles up behind another.

export const probeGpuTopology: Probe<'gpuTopology'> = async (reader) => {
  const { error } = await reader.resultOf(probeGpus);
  return error ? { error } : reader.parse(parseNvidiaSmiTopo, 'nvidia-smi', 'topo', '-m');
};

export const probeNvlink: Probe<'nvlink'> = async (reader) => {
  const earlier = (await reader.resultOf(probeGpus)).error ?? (await reader.resultOf(probeGpuTopology)).error;
  if (earlier?.cause === 'timeout' || earlier?.cause === 'missing') return { error: earlier };
  const status = await reader.run(['nvidia-smi', 'nvlink', '-s']);
  if (status.error) return status;
  const counters = await reader.run(['nvidia-smi', 'nvlink', '-e']);
  if (counters.error) return counters;
  const value = parseNvidiaSmiNvlink(`${status.value.stdout}\n${counters.value.stdout}`);
  return value ? { value } : unparsed('nvidia-smi nvlink', status.value);
};

export const probeFabricManager: Probe<'fabricManager'> = (reader) =>
  reader.parse(
    (stdout) => {
      const version = /version is\s*:\s*(\d[\d.]*)/i.exec(stdout)?.[1];
      return version ? { version } : null;
    },
    'nv-fabricmanager',
    '--version',
  );

const imexDomainSchema = z.object({ status: z.string(), nodes: z.record(z.string(), z.unknown()).optional() });

export const probeImex: Probe<'imex'> = async (reader) => {
  const own = await reader.run(['nvidia-imex-ctl', '-q']);
  if (own.error) return own;
  const all = await reader.run(['nvidia-imex-ctl', '-N', '-j']);
  const domain = imexDomainSchema.safeParse(findJson(all.value?.stdout ?? '')[0]?.value).data;
  return {
    value: {
      daemon: oneLine(own.value.stdout || own.value.stderr, 200),
      domain: domain?.status ?? null,
      nodeCount: domain?.nodes ? Object.keys(domain.nodes).length : null,
      channels: await reader.list('/dev/nvidia-caps-imex-channels'),
    },
  };
};
