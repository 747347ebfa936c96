import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { CATALOGUE } from '../../../server/engine/catalogue.ts';
import { judgeSaved } from '../../../server/engine/judge/inspect.ts';
import { builtInProfile } from '../../../server/profiles/resolve.ts';
import { findingSchema } from '../../../shared/finding.ts';
import { cleanText, decodeText } from '../../../shared/formats/clean.ts';
import { readSaved } from '../../../shared/formats/saved.ts';
import { damaged, FUZZING } from '../../support/damaged.ts';
import { FORMATS, fixture, fixturesOf, PARSERS } from './formats.ts';

describe('on cut or garbled input', () => {
  it.each(PARSERS)('$name gives nothing, or a fact that fits its schema', ({ name, schema, parse }) => {
    fc.assert(
      fc.property(damaged(fixturesOf(name).map(fixture)), (text) => {
        for (const fact of [parse(text), parse(cleanText(text))]) if (fact !== null) schema.parse(fact);
      }),
      FUZZING,
    );
  });

  it('a format that is detected can be parsed and summarised', () => {
    fc.assert(
      fc.property(damaged(PARSERS.flatMap(({ name }) => fixturesOf(name).map(fixture))), (text) => {
        for (const { is, summaryOf } of FORMATS) if (is(text)) expect(summaryOf(text)).not.toBeNull();
      }),
      FUZZING,
    );
  });

  it('whatever inspect reads, it can judge', () => {
    const profile = builtInProfile('h100-sxm');
    fc.assert(
      fc.property(damaged(PARSERS.flatMap(({ name }) => fixturesOf(name).map(fixture))), (text) => {
        const saved = readSaved(text);
        if (saved) findingSchema.array().parse(judgeSaved(CATALOGUE, saved, profile));
      }),
      FUZZING,
    );
  });

  it('any bytes can be decoded and cleaned', () => {
    fc.assert(
      fc.property(fc.uint8Array({ maxLength: 200 }), (bytes) => typeof cleanText(decodeText(bytes) ?? '') === 'string'),
      FUZZING,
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
