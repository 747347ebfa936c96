import { groupBy, naturalOrder, range, unique } from '../../../shared/collections.ts';
import { compressHostlist } from '../../../shared/hostlist.ts';
import { median, roundTo } from '../../../shared/stats.ts';
import { oneLine } from '../../../shared/text.ts';
import type { Inventory, MeasureInfo, PairMap } from '../../engine/model/digest.ts';
import type { RepairItem } from '../../report/model.ts';
import { countText, figureText, sentence, unitText } from '../format.ts';

/** Beyond this many nodes, neighbours share a row and a column. */
const MAX_SIDE = 32;
const PLOT_SIZE = 192;
const MARGIN = 50;
const TICKS = 4;
const MAX_TICK_LENGTH = 7;

/** From the best to the worst. The first two differ in darkness, and the others have a stroke and a cross. */
const SHADES = [
  'near the median',
  'over 5% worse',
  'low or broken, and no fault confirmed',
  'low or broken, with a fault',
];
const [DOUBT, FAULT] = [2, 3];

const markOf = (shade: number, x: number, y: number, arm: number) =>
  shade < DOUBT
    ? ''
    : `M${roundTo(x, 1)} ${roundTo(y + arm, 1)}l${arm} ${-arm}${shade === FAULT ? `m0 ${arm}l${-arm} ${-arm}` : ''}`;

type Pair = PairMap['pairs'][number];

/** Nodes in the order of their leaves, in at most MAX_SIDE groups. */
export function heatmapGroupsOf(maps: readonly PairMap[], inventory: readonly Inventory[]): string[][] {
  const leaves = new Map(inventory.map(({ node, leaf }) => [node, leaf ?? '']));
  const profile = maps[0]?.profile;
  const nodes = unique([
    ...inventory.filter((each) => each.profile === profile).map(({ node }) => node),
    ...maps.flatMap(({ pairs }) => pairs.flatMap((pair) => pair.nodes)),
  ]).sort((a, b) => naturalOrder(leaves.get(a) ?? '', leaves.get(b) ?? '') || naturalOrder(a, b));
  const size = Math.ceil(nodes.length / MAX_SIDE);
  return range(Math.ceil(nodes.length / size)).map((at) => nodes.slice(at * size, (at + 1) * size));
}

export const HeatmapLegend = () => (
  <p class="legend">
    {SHADES.map((meaning, shade) => (
      <span>
        <svg viewBox="0 0 10 10" aria-hidden="true">
          <rect class={`shade${shade}`} width="10" height="10" />
          <path class="cross" d={markOf(shade, 2, 2, 6)} />
        </svg>
        {meaning}
      </span>
    ))}
  </p>
);

interface HeatmapProps {
  map: PairMap;
  measure: MeasureInfo;
  groups: string[][];
  /** The confirmed faults that bear on this network. */
  faults: readonly RepairItem[];
}

/** Every pair that was measured on one network. A cell shows the worst of its pairs. */
export function Heatmap({ map, measure, groups, faults }: HeatmapProps) {
  const positions = new Map(groups.flatMap((group, at) => group.map((node) => [node, at])));
  const middle = median(map.pairs.flatMap(({ value, symptom }) => (symptom ? [] : (value ?? []))));
  const shareOf = ({ value }: Pair) => (value === null ? 0 : measure.lowerIsBetter ? middle / value : value / middle);
  const faultOf = ({ nodes }: Pair) =>
    faults.find(({ node }) => node && nodes.includes(node)) ??
    faults.find((fault) => fault.nodes?.some((node) => nodes.includes(node)));
  const shadeOf = (pair: Pair) => (pair.symptom ? (faultOf(pair) ? FAULT : DOUBT) : Number(shareOf(pair) < 0.95));

  const step = PLOT_SIZE / groups.length;
  const cells = [
    ...groupBy(map.pairs, ({ nodes }) =>
      nodes
        .map((node) => positions.get(node) ?? 0)
        .sort((a, b) => a - b)
        .join(),
    ),
  ].flatMap(([key, pairs]) => {
    const [row = 0, column = 0] = key.split(',').map(Number);
    const worst = pairs.reduce((a, b) => ((shadeOf(b) - shadeOf(a) || shareOf(a) - shareOf(b)) > 0 ? b : a));
    const result = worst.value === null ? worst.symptom : `${figureText(worst.value)} ${unitText(measure.unit)}`;
    const title = `${worst.nodes.join(' and ')}: ${result} (attempt ${worst.attempt}${pairs.length > 1 ? `, the worst of ${pairs.length}` : ''})`;
    return (
      row === column
        ? [[row, column]]
        : [
            [row, column],
            [column, row],
          ]
    ).map(([y = 0, x = 0]) => ({ x: roundTo(x * step, 1), y: roundTo(y * step, 1), shade: shadeOf(worst), title }));
  });

  const blamed = unique(map.pairs.flatMap((pair) => (pair.symptom && faultOf(pair)) || []));
  const culprits = [
    compressHostlist(blamed.flatMap(({ node }) => node ?? [])),
    ...unique(blamed.flatMap(({ node, leaf }) => (node ? [] : (leaf ?? 'the fabric')))),
  ].filter(Boolean);
  const summary = `${countText(map.pairs.length)} pairs${Number.isNaN(middle) ? '' : `, median ${figureText(middle)}`}.`;
  const [side, inset] = [roundTo(step * 0.92, 1), roundTo(step * 0.22, 1)];
  // Names differ at their ends.
  const ticks = unique(range(TICKS).map((tick) => Math.floor((tick * groups.length) / TICKS))).map((index) => {
    const name = groups[index]?.[0]?.split('.')[0] ?? '';
    return {
      at: roundTo((index + 0.46) * step, 1),
      name: name.length > MAX_TICK_LENGTH ? `…${name.slice(1 - MAX_TICK_LENGTH)}` : name,
    };
  });
  const arm = roundTo(side - 2 * inset, 1);

  return (
    <figure class="heatmap">
      <h3>{sentence(map.lane || 'the network')}</h3>
      <svg
        viewBox={`${-MARGIN} -2 ${PLOT_SIZE + MARGIN} ${PLOT_SIZE + 20}`}
        role="img"
        aria-label={`Heatmap of ${map.lane}. ${summary}`}
      >
        <rect class="plot" width={PLOT_SIZE} height={PLOT_SIZE} />
        {cells.map(({ x, y, shade, title }) => (
          <rect class={`shade${shade}`} x={x} y={y} width={side} height={side}>
            <title>{title}</title>
          </rect>
        ))}
        <path class="cross" d={cells.map(({ shade, x, y }) => markOf(shade, x + inset, y + inset, arm)).join('')} />
        {ticks.map(({ at, name }, tick) => (
          <g>
            <path class="axis" d={`M-3 ${at}H0M${at} ${PLOT_SIZE}v3`} />
            <text x="-5" y={at + 3} text-anchor="end">
              {name}
            </text>
            <text x={at} y={PLOT_SIZE + 13} text-anchor="middle">
              {tick % 2 === 0 && name}
            </text>
          </g>
        ))}
      </svg>
      <figcaption>
        {summary}{' '}
        {culprits.length > 0 && <strong class="bad-text">Faults: {oneLine(culprits.join(', '), 120)}.</strong>}
      </figcaption>
    </figure>
  );
}
