import type { NcclSettings } from '../../shared/tuning.ts';
import { compareVersions } from '../../shared/versions.ts';

export interface Site {
  /** What is set already. */
  settings: Record<string, string | number>;
  ncclVersion: string;
  hasPorts: boolean;
  hasNvls: boolean;
  hasSharp: boolean;
  isInfiniBand: boolean;
}

/** The changes worth a try, the likeliest first, since time may run out. */
export function candidatesFor(site: Site): NcclSettings[] {
  // From 2.24 a collective that lacks the forced algorithm is an error, and one can be forced for all-reduce alone.
  const only = compareVersions(site.ncclVersion, '2.24') >= 0 ? 'allreduce:' : '';
  const algorithms = ['Tree', 'Ring', ...(site.hasNvls ? ['NVLSTree'] : [])];
  const values: Record<string, string[] | false> = {
    NCCL_COLLNET_ENABLE: site.hasSharp && ['1'],
    NCCL_ALGO: algorithms.map((name) => only + name),
    NCCL_IB_QPS_PER_CONNECTION: site.hasPorts && ['2', '4'],
    NCCL_MIN_NCHANNELS: ['16', '32'],
    NCCL_CROSS_NIC: site.hasPorts && ['0', '1'],
    NCCL_NVLS_ENABLE: site.hasNvls && ['0'],
    // The other of NCCL's defaults: on for InfiniBand, and off for RoCE.
    NCCL_IB_ADAPTIVE_ROUTING: site.hasPorts && [site.isInfiniBand ? '0' : '1'],
    // These only take protocols away. Naming LL128, or excluding another with "^", turns it on where it corrupts data.
    NCCL_PROTO: !('NCCL_PROTO' in site.settings) && ['Simple', 'LL,Simple'],
  };
  return Object.entries(values).flatMap(([name, own]) =>
    (own || []).filter((value) => String(site.settings[name]) !== value).map((value) => ({ [name]: value })),
  );
}
