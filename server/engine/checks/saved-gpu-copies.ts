import { isPresent } from '../../../shared/collections.ts';
import type { Matrix } from '../../../shared/facts/saved-tools.ts';
import { percentile } from '../../../shared/stats.ts';
import { savedCodes, statusFinding } from '../kit/codes.ts';
import { defineCheck } from '../model/check.ts';
import { outcome } from '../model/outcome.ts';

/** Two GPUs behind one switch each get half, so only less than that stands out. */
const OUTLIER_SHARE = 0.4;
/** Some healthy platforms copy at half the speed with peer access as through the host. */
const [COLLAPSED_SHARE, SLOWER_SHARE] = [0.25, 0.75];
/** A healthy copy takes a few microseconds, and one that the IOMMU refuses tens of milliseconds. */
const COLLAPSED_LATENCY_US = 1000;

const cellsOf = (matrix: Matrix) =>
  matrix.flatMap((row, from) => row.flatMap((value, to) => (isPresent(value) ? { from, to, value } : [])));

export const savedNvbandwidth = defineCheck({
  id: 'saved.nvbandwidth',
  summary: "nvbandwidth's copies finished with the right data, and none is far slower than its like.",
  savedOnly: true,
  needs: ['nvbandwidth'],
  dependsOn: [],
  limits: [],
  codes: [savedCodes],
  judge({ facts: { nvbandwidth } }) {
    const { tests, error } = nvbandwidth;
    const open = tests.find(({ finished }) => !finished);
    const status = error ? 'failed' : open || tests.length === 0 ? 'truncated' : 'ok';
    const slow = tests.map(({ name, matrix }) => {
      const cells = name.includes('latency') ? [] : cellsOf(matrix).sort((a, b) => a.value - b.value);
      const [least] = cells;
      if (!least) return null;
      const usual = percentile(
        cells.map(({ value }) => value),
        0.5,
      );
      // Between GPUs, some machines have faster and slower paths by design.
      return (
        least.value < OUTLIER_SHARE * usual &&
        savedCodes.at(name.includes('host') ? 'error' : 'warn', 'saved.slow', {
          message: `in ${name}, row ${least.from} of GPU ${least.to} is ${least.value} GB/s, and the median ${usual}`,
        })
      );
    });
    return [outcome([statusFinding(`nvbandwidth${open ? `'s ${open.name}` : ''}`, status, error), ...slow])];
  },
});

export const savedP2pTest = defineCheck({
  id: 'saved.p2p',
  summary: 'In p2pBandwidthLatencyTest, peer access does not make copies collapse.',
  savedOnly: true,
  needs: ['p2pTest'],
  dependsOn: [],
  limits: [],
  codes: [savedCodes],
  judge({ facts: { p2pTest } }) {
    const { connectivity, withoutPeerGBps, withPeerGBps, withPeerLatencyUs, error } = p2pTest;
    const pairs = cellsOf(withPeerGBps).flatMap(({ from, to, value }) => {
      const [without, latencyUs] = [withoutPeerGBps, withPeerLatencyUs].map((matrix) => matrix[from]?.[to] ?? 0);
      return from === to ? [] : { from, to, value, without, latencyUs, share: without ? value / without : 1 };
    });
    const collapsed = pairs.filter(
      ({ share, latencyUs = 0 }) => share < COLLAPSED_SHARE || latencyUs > COLLAPSED_LATENCY_US,
    );
    const [worst, ...more] = collapsed.length > 0 ? collapsed : pairs.filter(({ share }) => share < SLOWER_SHARE);
    const isWhole = pairs.length > 0 && cellsOf(withPeerLatencyUs).length === withoutPeerGBps.length ** 2;
    return [
      outcome([
        withPeerGBps.length === 1 && !error
          ? savedCodes.error('saved.unjudged', { message: 'with one GPU, p2pBandwidthLatencyTest copies to no peer' })
          : statusFinding('p2pBandwidthLatencyTest', error ? 'failed' : isWhole ? 'ok' : 'truncated', error),
        worst &&
          savedCodes.at(collapsed.length > 0 ? 'fail' : 'warn', 'saved.slow', {
            message: `with P2P on, GPU ${worst.from} copies to GPU ${worst.to} at ${worst.value} GB/s after ${worst.latencyUs} us, and with it off at ${worst.without}${more.length > 0 ? `; ${more.length} more are alike` : ''}`,
            remedy: 'Turn ACS off on the PCIe switches, and turn the IOMMU off or set iommu=pt.',
          }),
        cellsOf(connectivity).some(({ value }) => value === 0) &&
          savedCodes.warn('saved.warning', {
            message: 'some GPUs have no peer access to each other',
            remedy: 'On a machine with NVSwitches, check Fabric Manager. Elsewhere it can be by design.',
          }),
      ]),
    ];
  },
});
