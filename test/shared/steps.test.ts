import { setImmediate as nextPass } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { createTurns, noteArrival } from '../../shared/steps.ts';

/** The pass of the event loop in which work gets its turn, while a connection arrives in each of the first ones. */
async function passOfTurn(connections) {
  let hasTurn = false;
  createTurns()().then(() => {
    hasTurn = true;
  });
  // The limiter starts its work in a microtask, and the count of passes starts with that.
  await Promise.resolve();
  let pass = 0;
  while (!hasTurn) {
    if (pass++ < connections) noteArrival();
    await nextPass();
  }
  return pass;
}

test('work waits for a queue of connections, but not for an endless one', async () => {
  expect([await passOfTurn(0), await passOfTurn(50), await passOfTurn(Infinity)]).toEqual([1, 51, 200]);
});
