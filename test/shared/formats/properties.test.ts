import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { CATALOGUE } from '../../../server/engine/catalogue.ts';
import { judgeSaved } from '../../../server/engine/judge/inspect.ts';
import { builtInProfile } from '../../../server/profiles/resolve.ts';
import { findingSchema } from '../../../shared/finding.ts';
import { cleanText, decodeText } from '../../../shared/formats/clean.ts';
import { readSaved } from '../../../shared/formats/saved.ts';
import { FORMATS, fixture, fixturesOf, PARSERS } from './formats.ts';

const SETTINGS = { seed: 20_250_303, numRuns: 300 };
const JUNK = [
  '\n',
  ' ',
  '"',
  ':',
  '[',
  '{',
  '}',
  ',',
  '\\',
  '-',
  '0',
  '9'.repeat(400),
  '1e999',
  'nan',
  'null',
  'N/A',
  '__proto__',
];

const edit = fc.record({
  at: fc.nat(),
  remove: fc.nat(30),
  insert: fc.oneof(fc.constantFrom(...JUNK), fc.string({ unit: 'binary', maxLength: 8 })),
});

function damaged(samples: string[]): fc.Arbitrary<string> {
  const sample = fc.constantFrom(...samples);
  const lines = samples.flatMap((text) => text.split('\n'));
  return fc.oneof(
    fc.tuple(sample, fc.nat()).map(([text, at]) => text.slice(0, at % text.length)),
    fc.tuple(sample, fc.nat()).map(([text, at]) => text.slice(at % text.length)),
    fc.array(fc.constantFrom(...lines), { maxLength: 80, size: 'max' }).map((picked) => picked.join('\n')),
    fc.tuple(sample, fc.array(edit)).map(([text, edits]) =>
      edits.reduce((changed, { at, remove, insert }) => {
        const from = at % (changed.length + 1);
        return changed.slice(0, from) + insert + changed.slice(from + remove);
      }, text),
    ),
    fc.tuple(sample, fc.nat(40), fc.constantFrom(...JUNK)).map(([text, nth, junk]) => {
      let seen = 0;
      return text.replace(/\d+/g, (digits) => (seen++ % 41 === nth ? junk : digits));
    }),
  );
}

describe('on cut or garbled input', () => {
  it.each(PARSERS)('$name gives nothing, or a fact that fits its schema', ({ name, schema, parse }) => {
    fc.assert(
      fc.property(damaged(fixturesOf(name).map(fixture)), (text) => {
        for (const fact of [parse(text), parse(cleanText(text))]) if (fact !== null) schema.parse(fact);
      }),
      SETTINGS,
    );
  });

  it('a format that is detected can be parsed and summarised', () => {
    fc.assert(
      fc.property(damaged(PARSERS.flatMap(({ name }) => fixturesOf(name).map(fixture))), (text) => {
        for (const { is, summaryOf } of FORMATS) if (is(text)) expect(summaryOf(text)).not.toBeNull();
      }),
      SETTINGS,
    );
  });

  it('whatever inspect reads, it can judge', () => {
    const profile = builtInProfile('h100-sxm');
    fc.assert(
      fc.property(damaged(PARSERS.flatMap(({ name }) => fixturesOf(name).map(fixture))), (text) => {
        const saved = readSaved(text);
        if (saved) findingSchema.array().parse(judgeSaved(CATALOGUE, saved, profile));
      }),
      SETTINGS,
    );
  });

  it('any bytes can be decoded and cleaned', () => {
    fc.assert(
      fc.property(fc.uint8Array({ maxLength: 200 }), (bytes) => typeof cleanText(decodeText(bytes) ?? '') === 'string'),
      SETTINGS,
    );
  });
});

// Anything quadratic would take many minutes over these.
it.each([
  ' ',
  '\n',
  '\r',
  '1',
  'a',
  '[',
  '{"a":',
  '{\n',
  '$ \\\n',
  '\x1b[',
  '1 1 float ',
  '# Out of bounds values : 0 OK\n',
])('[long] gets through a megabyte of %j', (unit) => {
  const text = unit.repeat(2 ** 20 / unit.length);
  expect(cleanText(text).length).toBeLessThanOrEqual(text.length);
  for (const { parse, schema } of PARSERS) expect(schema.nullable().safeParse(parse(text)).success).toBe(true);
});
