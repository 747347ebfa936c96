// npm run bench -- tune [FLEETS]
// How often `tune` recommends a change in simulated fleets where no setting matters, and finds one that gives 10%.

import { range } from '../../shared/collections.ts';
import { simulateTuning } from '../support/tuning.ts';

const FLEETS = Number(process.argv[2] ?? 200);
const GAINS = [
  ['NCCL_IB_QPS_PER_CONNECTION', '4'],
  ['NCCL_MIN_NCHANNELS', '32'],
  ['NCCL_CROSS_NIC', '0'],
  ['NCCL_PROTO', 'Simple'],
];

let [idle, found] = [0, 0];
for (const seed of range(FLEETS)) {
  const fleet = { nodes: 2, seed, noise: [0.01, 0.02, 0.04][seed % 3], dipRate: [0, 0.01][seed % 2] };
  const [name, value] = GAINS[seed % GAINS.length];
  const faults = [{ kind: 'nccl-setting', name, value, factor: 1.1 }];
  if (Object.keys((await simulateTuning(fleet)).recommended).length > 0) idle++;
  if ((await simulateTuning({ ...fleet, seed: FLEETS + seed, faults })).recommended[name] === value) found++;
}
console.log(
  `Simulated. With no gain to find, ${idle} of ${FLEETS} got a change. Of ${FLEETS} gains of 10%, ${found} were found.`,
);
process.exit(idle <= 0.01 * FLEETS && found >= 0.95 * FLEETS ? 0 : 1);
