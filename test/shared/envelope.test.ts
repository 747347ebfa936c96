import { expect, test } from 'vitest';
import { openFacts, rawTextOf, sealFact } from '../../shared/facts/envelope.ts';

const fact = await sealFact('rdma', { value: { ports: [] } }, 'raw output');

test('a sealed fact opens to its value and its raw output', () => {
  expect(openFacts([fact])).toEqual({ rdma: { value: { ports: [] } } });
  expect(rawTextOf(fact)).toBe('raw output');
});

test.each([{ json: '{' }, { json: '{}' }, { json: '{"value":{"ports":3}}' }, { version: 99 }])(
  '%j is an error, never a value',
  (change) => {
    expect(openFacts([{ ...fact, ...change }])).toEqual({
      rdma: { error: { cause: 'unreadable', message: expect.any(String) } },
    });
  },
);

test('a kind from a newer agent is passed over', () => {
  expect(openFacts([{ ...fact, kind: 'constructor' }])).toEqual({});
});
