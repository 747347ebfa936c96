// npm run bench -- probes. Times this machine's probes side by side, against the same probes one after another.
import { defaultAgentConfig } from '../../agent/config.ts';
import { createRealHost } from '../../agent/host/real-host.ts';
import { PROBES, runProbes } from '../../agent/probes/index.ts';
import { median, sum } from '../../shared/stats.ts';

const REPEATS = 5;
const node = {
  name: 'bench',
  address: null,
  host: createRealHost({ root: '/' }),
  config: defaultAgentConfig(),
  logAtEnrolment: null,
};

async function timesMs(kinds: string[]) {
  const times: number[] = [];
  for (let repeat = 0; repeat < REPEATS; repeat++) {
    const startMs = performance.now();
    await runProbes(node, kinds);
    times.push(performance.now() - startMs);
  }
  return times;
}

const kinds = PROBES.filter(({ kind, when }) => when === 'always' || kind === 'mounts').map(({ kind }) => kind);
const together = await timesMs(kinds);
const alone: number[] = [];
for (const kind of kinds) {
  alone.push(median(await timesMs([kind])));
  console.log(`${kind.padEnd(16)}${alone.at(-1)?.toFixed(0)} ms`);
}
console.log(
  `${kinds.length} probes side by side: median ${median(together).toFixed(0)} ms, worst ${Math.max(...together).toFixed(0)} ms`,
);
console.log(`One after another: ${sum(alone).toFixed(0)} ms; ratio ${(median(together) / sum(alone)).toFixed(2)}`);
