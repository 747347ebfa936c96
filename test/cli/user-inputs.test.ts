import { parse } from 'csv-parse/sync';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { InputError } from '../../shared/errors.ts';
import { findCsvTable } from '../../shared/formats/csv-table.ts';
import { damaged, FUZZING } from '../support/damaged.ts';
import { USER_INPUTS } from '../support/user-inputs.ts';

function expectReadOrRefused(read, text) {
  try {
    read(text);
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    expect(error.message.length).toBeLessThan(30_000);
  }
}

test.each(USER_INPUTS)('a damaged $name is read or refused, and never crashes its reader', ({ samples, read }) => {
  for (const sample of samples) expect(read(sample)).toBeTruthy();
  fc.assert(
    fc.property(damaged(samples), (text) => expectReadOrRefused(read, text)),
    FUZZING,
  );
});

test('good CSV gives the cells that csv-parse gives', () => {
  const cell = fc.string({ unit: fc.constantFrom('a', ' ', '"', ',', ';', '\n', 'é'), maxLength: 6 });
  fc.assert(
    fc.property(fc.constantFrom(',', ';', '\t'), fc.array(fc.array(cell, { maxLength: 4 })), (delimiter, rows) => {
      const quoted = (text) =>
        /["\n]/.test(text) || text.includes(delimiter) ? `"${text.replaceAll('"', '""')}"` : text;
      const text = [['key', 'x'], ...rows.map((cells, at) => [`n${at}`, ...cells])]
        .map((cells) => cells.map(quoted).join(delimiter))
        .join('\n');
      const table = findCsvTable(text, ([first]) => first === 'key', Error);
      // No cell is that far along, so none is taken for a swallowed row.
      expect([...table.rows(99)].map(({ cells }) => cells)).toEqual(
        parse(text, { delimiter, relax_column_count: true, from: 2 }).map((cells) => cells.map((each) => each.trim())),
      );
    }),
    FUZZING,
  );
});

// Anything quadratic would take minutes over these.
test.each([' ', '\n', ',', '"', ',"a', '"a\n', 'a\n', '1', '/*', '\\"', '[', '&a ', '*a '])(
  '[long] every reader gets through a quarter of a megabyte of %j, before and after a good file',
  (unit) => {
    const run = unit.repeat(2 ** 18 / unit.length);
    for (const { samples, read } of USER_INPUTS.filter(({ name }) => name !== 'agent' && name !== 'server'))
      for (const text of [run + samples[0], samples[0] + run]) expectReadOrRefused(read, text);
  },
);
