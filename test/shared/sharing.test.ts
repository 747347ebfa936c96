import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createSharer, sharedWith } from '../../shared/sharing.ts';

test('equal parts are held once, and the rest is its own', () => {
  const share = createSharer();
  const first = share('gpus', { serial: 'A', pcie: { width: 16 }, errors: [{ count: 0 }, { count: 0 }] });
  const second = share('gpus', { serial: 'B', pcie: { width: 16 }, errors: [{ count: 0 }, { count: 3 }] });
  expect(second).toEqual({ serial: 'B', pcie: { width: 16 }, errors: [{ count: 0 }, { count: 3 }] });
  expect([second.pcie === first.pcie, second.errors[0] === first.errors[0]]).toEqual([true, true]);
  expect(share('gpus', structuredClone(second))).toBe(second);
});

test('sharing changes neither value, nor the order of their keys', () => {
  const { tree } = fc.letrec((tie) => ({
    tree: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(0, 1, '1', null, true),
      fc.array(tie('tree'), { maxLength: 2 }),
      fc.dictionary(fc.constantFrom('a', 'b', '0', 'length', 'constructor', '__proto__'), tie('tree'), { maxKeys: 2 }),
    ),
  }));
  const text = tree.map((value) => JSON.stringify(value));
  fc.assert(
    fc.property(text, text, (own, other) => {
      const [value, like] = [JSON.parse(own), JSON.parse(other)];
      expect([sharedWith(value, like), value, like].map((each) => JSON.stringify(each))).toEqual([own, own, other]);
    }),
    { seed: 1, numRuns: 2000 },
  );
});
