import { styleText } from 'node:util';
import { groupBy } from '../../shared/collections.ts';
import { percentile } from '../../shared/stats.ts';
import { oneLine } from '../../shared/text.ts';

const COLOURS: Record<string, 'green' | 'red' | 'yellow'> = {
  pass: 'green',
  fail: 'red',
  error: 'yellow',
  warn: 'yellow',
  inconclusive: 'yellow',
  expired: 'yellow',
};

/** Colours a status or severity, where standard output takes colour. The word itself says the same. */
export function paint(word: string, text = word): string {
  const colour = COLOURS[word];
  return colour && process.stdout.isTTY && process.stdout.hasColors() ? styleText(colour, text) : text;
}

/** Aligned columns. Cells may hold tools' text, so each is made one harmless line. */
export function table(rows: readonly (readonly string[])[]): string[] {
  const cells = rows.map((row) => row.map((cell) => oneLine(cell)));
  const widths = cells.reduce<number[]>(
    (widest, row) => row.map((cell, column) => Math.max(cell.length, widest[column] ?? 0)),
    [],
  );
  return cells.map((row) =>
    row
      .map((cell, column) => paint(cell, cell.padEnd(widths[column] ?? 0)))
      .join('  ')
      .trimEnd(),
  );
}

export const printLines = (lines: readonly string[]): void => void process.stdout.write(`${lines.join('\n')}\n`);

export const printJson = (value: unknown): void => printLines([JSON.stringify(value, null, 2)]);

/** A table of each figure's least and most, and a blank line. Nothing where there are no figures. */
export function rangeLines(
  title: string,
  figures: readonly { label: string; value: number; unit: string }[],
): string[] {
  const rows = [...groupBy(figures, ({ label }) => label)].map(([label, own]) => {
    const values = own.map(({ value }) => value);
    const [least = '', most = ''] = [0, 1].map((share) => String(Number(percentile(values, share).toPrecision(4))));
    return [label, least, most, own[0]?.unit ?? ''];
  });
  return rows.length > 0 ? [...table([[title, 'LEAST', 'MOST', ''], ...rows]), ''] : [];
}
