import { range } from './collections.ts';

const MAX_CPUS = 8192;

/** The kernel's list form, such as "0-31,64-95". */
export function parseCpuList(text: string): number[] {
  return text.split(',').flatMap((part) => {
    const [, first, last = first] = /^(\d+)(?:-(\d+))?$/.exec(part.trim()) ?? [];
    if (first === undefined || Number(last) >= MAX_CPUS) return [];
    return range(Math.max(0, Number(last) - Number(first) + 1)).map((offset) => Number(first) + offset);
  });
}
