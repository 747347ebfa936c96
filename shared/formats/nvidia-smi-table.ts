import type { Gpus } from '../facts/gpus.ts';
import { gpusIn } from './nvidia-smi-xml.ts';
import { linesOf, wordsOf } from './scan.ts';

export const SMI_TABLE_BANNER = /\| NVIDIA-SMI \d/;
const FIRST_ROW = /\| +\d{1,3} +(.{1,40}?) +(On|Off) +\| +([\dA-Fa-f]{4,8}:[\dA-Fa-f:.]{7}) .{0,20}\| +(\S+) +\|/;
/** One or two can be a fan or a power sensor that the driver cannot read. */
const ERRORS_OF_A_LOST_GPU = 3;

export const isNvidiaSmiTable = (text: string): boolean => SMI_TABLE_BANNER.test(text);

/** Reads plain `nvidia-smi` into the tree that its XML has. Null if it is cut off, since its GPU count would mislead. */
export function parseNvidiaSmiTable(text: string): Gpus | null {
  const lines = linesOf(text);
  const gpu = lines.flatMap((line, at) => {
    const [, name = '', persistence, address, ecc] = FIRST_ROW.exec(line) ?? [];
    if (!address) return [];
    const [second = '', third = ''] = lines.slice(at + 1, at + 3);
    const [, readings = '', memory = ''] = second.split('|');
    const isLost = (line + second).split('ERR!').length > ERRORS_OF_A_LOST_GPU;
    return {
      '@_id': address,
      // Older drivers cut the name short.
      product_name: name.endsWith('...') ? undefined : name,
      persistence_mode: persistence === 'On' ? 'Enabled' : 'Disabled',
      mig_mode: { current_mig: /(Enabled|Disabled) \|/.exec(third)?.[1] },
      fb_memory_usage: { total: isLost ? 'GPU is lost' : /\/ +(\d+)MiB/.exec(memory)?.[1] },
      ecc_mode: { current_ecc: ecc === 'Off' ? 'Disabled' : /^\d/.test(ecc ?? '') ? 'Enabled' : undefined },
      ecc_errors: { volatile: { dram_uncorrectable: /^\d+/.exec(ecc ?? '')?.[0] } },
      temperature: { gpu_temp: /^\d+/.exec(wordsOf(readings)[1] ?? '')?.[0] },
      power_readings: { power_limit: /\/ +(\d+)W/.exec(readings)?.[1] },
    };
  });
  if (gpu.length === 0 || !text.includes('| Processes:')) return null;
  const [driver_version, cuda_version] = ['Driver', 'CUDA'].map(
    (name) => new RegExp(`${name} Version: ([\\d.]+)`).exec(text)?.[1],
  );
  return gpusIn({ driver_version, cuda_version, gpu }, text);
}
