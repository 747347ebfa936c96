import { expect, test } from 'vitest';
import { withoutName } from '../../shared/text.ts';

test("only a node's whole name is taken out of a reason", () => {
  expect(withoutName('a is in maintenance, as are a1 and a-2; ask a.', 'a')).toBe(
    'the node is in maintenance, as are a1 and a-2; ask the node.',
  );
});
