import { groupBy, naturalOrder, unique } from '../../../shared/collections.ts';
import { byPciAddress } from '../../../shared/pci.ts';
import type { MeasureInfo } from '../../engine/model/digest.ts';
import { railOfKey } from '../../engine/model/part.ts';
import { isPastFirmLimit } from '../../report/figures.ts';
import { figureText, limitText, unitText } from '../format.ts';
import { Table } from './basics.tsx';

interface Row {
  info: Pick<MeasureInfo, 'title' | 'unit' | 'lowerIsBetter' | 'limits'>;
  values: Record<string, number>;
}

/** One node's figures: a table for its GPUs, one for its rails, one for its other parts, and one for the whole. */
export function FigureTables({ measures }: { measures: Row[] }) {
  const kindOf = ({ values }: (typeof measures)[number]) => {
    const [part = ''] = Object.keys(values);
    return part === '' ? 'node' : railOfKey(part) ? 'rail' : part.includes(':') ? 'gpu' : 'other';
  };
  const tables = [...groupBy(measures, kindOf)].map(([kind, own]) => {
    const parts = unique(own.flatMap(({ values }) => Object.keys(values))).sort(
      kind === 'gpu' ? byPciAddress : naturalOrder,
    );
    const rows = own.map(({ info, values }) => [
      <span>
        {info.title} <span class="note">{unitText(info.unit)}</span>
      </span>,
      ...parts.map((part) => {
        const value = values[part];
        if (value === undefined) return '';
        return isPastFirmLimit(info, value) ? (
          <strong class="bad-text">✕ {figureText(value)}</strong>
        ) : (
          figureText(value)
        );
      }),
      <span class="note">{info.limits.map((limit) => limitText(info, limit)).join(', ')}</span>,
    ]);
    return (
      <Table
        head={[
          'Measure|measure',
          ...parts.map((part) => (part ? `${part.replace(/^0000:/, '')}|number` : 'Figure|number tight')),
          kind === 'node' ? 'Limits' : 'Limits|limits',
        ]}
        rows={rows}
      />
    );
  });
  return <div class="figures">{tables}</div>;
}
