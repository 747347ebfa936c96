import fc from 'fast-check';

/** GPUGATE_SEED and GPUGATE_CASES widen the search. */
export const FUZZING = {
  seed: Number(process.env.GPUGATE_SEED ?? 20_250_303),
  numRuns: Number(process.env.GPUGATE_CASES ?? 300),
};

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
  ...['&a ', '*a', '<<: ', '? ', '- ', '!!set ', '!!binary ', '|', '#', '//', '/*', ']', ';', '\t', '~'],
];

const edit = fc.record({
  at: fc.nat(),
  remove: fc.nat(30),
  insert: fc.oneof(fc.constantFrom(...JUNK), fc.string({ unit: 'binary', maxLength: 8 })),
});

/** The samples cut, shuffled and edited. */
export function damaged(samples: string[]): fc.Arbitrary<string> {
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
