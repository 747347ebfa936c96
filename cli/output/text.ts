import { styleText } from 'node:util';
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
