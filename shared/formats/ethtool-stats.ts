import type { EthtoolStats } from '../facts/fabric.ts';
import { linesOf, toCounter } from './scan.ts';

/** Reads `ethtool -S`. Drivers name counters freely, and some put a colon in the name: "[0]: rx_bytes". */
export function parseEthtoolStats(text: string): EthtoolStats | null {
  const start = text.indexOf('NIC statistics:');
  if (start < 0) return null;
  const counters = new Map<string, string>();
  for (const line of linesOf(text.slice(start))) {
    const colon = line.lastIndexOf(':');
    const count = toCounter(line.slice(colon + 1).trim());
    if (colon > 0 && count !== null) counters.set(line.slice(0, colon).trim(), count);
  }
  return { counters: Object.fromEntries(counters) };
}
