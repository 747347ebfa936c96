import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compressHostlist, expandHostlist } from '../../shared/hostlist.ts';

test.each([
  ['n[08-10]', 'n08 n09 n10'],
  ['n[8-10,007]', 'n8 n9 n10 n007'],
  ['r[1-2]n[1-2]', 'r1n1 r1n2 r2n1 r2n2'],
  ['n[1-2]-ib', 'n1-ib n2-ib'],
  ['a,b c\nn[1,1],a', 'a b c n1'],
])('%j expands as in Slurm', (hostlist, names) => {
  expect(expandHostlist(hostlist)).toEqual(names.split(' '));
});

test.each([
  ['n[3-1]', 'runs backwards'],
  ['n[1-', 'never closed'],
  ['n1]', 'no opening bracket'],
  ['n[[1]]', 'cannot nest'],
  ['n[]', 'not a number'],
  ['n[a-c]', 'not a number'],
  ['n;rm', 'not a name'],
  [' ,', 'names no node'],
  ['n[0-999999999999]', 'more than 65536'],
  ['a[1-999]b[1-999]', 'more than 65536'],
])('%j is refused: %s', (hostlist, cause) => {
  expect(() => expandHostlist(hostlist)).toThrow(cause);
});

test('compressing gives ranges, and expanding them gives the names back', () => {
  expect(compressHostlist(['n10', 'n9', 'gpu01', 'gpu02', 'gpu04', 'head'])).toBe('gpu[01-02,04],head,n[9-10]');
  const name = fc.stringMatching(/^[ab][0-9]{0,3}(-ib)?$/);
  fc.assert(
    fc.property(fc.uniqueArray(name, { minLength: 1, maxLength: 60 }), (names) => {
      expect(expandHostlist(compressHostlist(names)).sort()).toEqual(names.sort());
    }),
    { seed: 1 },
  );
});
