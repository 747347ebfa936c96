import { unique } from '../../../shared/collections.ts';
import { roundTo } from '../../../shared/stats.ts';
import { formatSize } from '../../../shared/units.ts';
import type { Sweep } from '../../engine/model/digest.ts';
import { Table } from '../parts/basics.tsx';
import { Axes, PLOT } from './axes.tsx';

const MIN_LABEL_GAP = 50;

/** Bus bandwidth against message size, a line for each collective, with the figures beside it. */
export function SweepChart({ title, sweeps }: { title: string; sweeps: readonly Sweep[] }) {
  const points = sweeps.flatMap((sweep) => sweep.points);
  const sizes = unique(points.map(({ sizeBytes }) => sizeBytes)).sort((a, b) => a - b);
  const [from, to] = [Math.log2(sizes[0] ?? 1), Math.log2(sizes.at(-1) ?? 2)];
  const top = Math.max(...points.map(({ max }) => max)) * 1.05;
  const xOf = (sizeBytes: number) =>
    roundTo(PLOT.left + ((Math.log2(sizeBytes) - from) / (to - from)) * (PLOT.right - PLOT.left), 1);
  const yOf = (value: number) => roundTo(PLOT.bottom - (value / top) * (PLOT.bottom - PLOT.top), 1);
  const lineOf = (own: Sweep['points'], key: 'min' | 'median' | 'max') =>
    own.map((point) => `${xOf(point.sizeBytes)},${yOf(point[key])}`).join(' ');
  // From the right, since the largest size is the one that is judged.
  const labelled: number[] = [];
  for (const size of sizes.toReversed())
    if (labelled.every((other) => xOf(other) - xOf(size) >= MIN_LABEL_GAP)) labelled.push(size);

  return (
    <figure class="sweep">
      <h3>
        {title} <span class="note">bus bandwidth, GB/s</span>
      </h3>
      <div>
        <Axes
          label="A line for each collective; the table has the figures"
          top={top}
          yOf={yOf}
          marks={labelled.map((size) => ({ x: xOf(size), text: formatSize(size) }))}
        >
          {sweeps.map(({ points: own }) => (
            <polygon class="band" points={`${lineOf(own, 'max')} ${lineOf(own.toReversed(), 'min')}`} />
          ))}
          {sweeps.map(({ points: own }, at) => (
            <polyline class={`line line${at}`} points={lineOf(own, 'median')} />
          ))}
        </Axes>
        <p class="legend">
          {sweeps.map(({ collective }, at) => (
            <span>
              <svg class="stroke" viewBox="0 0 26 10" aria-hidden="true">
                <path class={`line line${at}`} d="M0 5H26" />
              </svg>
              {collective}
            </span>
          ))}
        </p>
      </div>
      <Table
        head={['Size|number', ...sweeps.map(({ collective }) => `${collective.replace('_', ' ')}|number`)]}
        rows={sizes.map((size) => [
          formatSize(size),
          ...sweeps.map((sweep) => sweep.points.find(({ sizeBytes }) => sizeBytes === size)?.median.toFixed(2)),
        ])}
      />
    </figure>
  );
}
