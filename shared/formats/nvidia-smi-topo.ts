import { naturalOrder, unique } from '../collections.ts';
import type { GpuTopology, TopologyGpu } from '../facts/gpu-topology.ts';
import { linesOf, splitField, wordsOf } from './scan.ts';

const LINK = /^(?:X|NV\d{1,3}|PIX|PXB|PHB|NODE|SYS|SOC|C2C)$/;
const GPU = /^GPU\d{1,4}$/;
const NIC_LABEL = /^NIC\d{1,4}$/;

interface Row {
  label: string;
  links: string[];
  affinities: string[];
}

interface Matrix {
  header: string[];
  rows: Row[];
  legend: Map<string, string>;
}

/** Spares a large file of another format the whole parse. */
const HINT = /Affinity|\sX\s/;

export const isNvidiaSmiTopo = (text: string): boolean => HINT.test(text) && parseNvidiaSmiTopo(text) !== null;

export function parseNvidiaSmiTopo(text: string): GpuTopology | null {
  const matrices = readMatrices(text).filter(isTopology);
  const [matrix] = matrices;
  if (!matrix) return null;
  const { header, rows, legend } = matrix;
  const affinityAt = header.findIndex((word) => word === 'CPU' || word === 'NUMA');
  const labels =
    header.length === 0 ? rows.map((row) => row.label) : affinityAt < 0 ? header : header.slice(0, affinityAt);
  const gpuCount = labels.filter((label) => GPU.test(label)).length;
  const gpuRows = rows.filter((row) => GPU.test(row.label));
  return {
    gpus: gpuRows.map((row) => toGpu(row, gpuCount)),
    // Drivers before 520 or so put the device's own name in the matrix, and have no legend.
    nics: labels
      .slice(gpuCount)
      .map((label) => ({ label, device: NIC_LABEL.test(label) ? (legend.get(label) ?? null) : label })),
    truncated: gpuRows.length < gpuCount || gpuRows.some((row) => row.links.length !== labels.length),
    matrices: matrices.length,
  };
}

function readMatrices(text: string): Matrix[] {
  const matrices: Matrix[] = [];
  const start = (header: string[]) => {
    const matrix: Matrix = { header, rows: [], legend: new Map() };
    matrices.push(matrix);
    return matrix;
  };
  for (const raw of linesOf(text)) {
    // The header is underlined even in a pipe, and a paste often keeps the code without its escape character.
    const line = raw.replace(/[^\s\w]?\[[04]m/g, '');
    const [label = '', ...cells] = wordsOf(line);
    const [name, device] = splitField(line);
    if (LINK.test(cells[0] ?? '') && cells[1] !== '=') {
      const end = cells.findIndex((cell) => !LINK.test(cell));
      const links = end < 0 ? cells : cells.slice(0, end);
      const matrix = matrices.at(-1) ?? (GPU.test(label) ? start([]) : undefined);
      matrix?.rows.push({ label, links, affinities: cells.slice(links.length) });
    } else if (GPU.test(label) && /^(?:GPU\d|NIC\d|CPU$|[a-z]+\w*\d$)/.test(cells[0] ?? '')) {
      start([label, ...cells]);
    } else if (NIC_LABEL.test(name) && device !== '') {
      matrices.at(-1)?.legend.set(name, device);
    }
  }
  return matrices;
}

/** `topo -p2p` prints the same grid, but with OK and NS in it and no affinities. */
const isTopology = ({ header, rows }: Matrix) =>
  header.includes('Affinity') ||
  rows.some(({ label, links }) => GPU.test(label) && links.includes('X') && links.length > 1);

function toGpu({ label, links, affinities }: Row, gpuCount: number): TopologyGpu {
  const [cpuAffinity = null, numaAffinity = null, gpuNumaId = null] = affinities.map((cell) =>
    /^\d[\d,-]*$/.test(cell) ? cell : null,
  );
  return {
    index: Number(label.slice('GPU'.length)),
    gpuLinks: links.slice(0, gpuCount),
    nicLinks: links.slice(gpuCount),
    cpuAffinity,
    numaAffinity,
    gpuNumaId,
  };
}

export function summariseNvidiaSmiTopo({ gpus, nics, truncated }: GpuTopology) {
  return {
    gpus: gpus.length,
    nics: nics.length,
    gpuLinks: unique(gpus.flatMap((gpu) => gpu.gpuLinks).filter((link) => link !== 'X')).sort(naturalOrder),
    truncated,
  };
}
