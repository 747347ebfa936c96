import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { expect, test } from 'vitest';
import { migrate } from '../../server/store/migrations.ts';
import { lockDataDir, openStore } from '../../server/store/store.ts';
import { simulate } from '../support/in-process.ts';
import { scratchDir } from '../support/scratch.ts';

test('migrations run once each, in order, and one that fails changes nothing', () => {
  const db = new Database(':memory:');
  const first = ['CREATE TABLE t (a); INSERT INTO t VALUES (1)'];
  migrate(db, first);
  expect(() => migrate(db, [...first, 'DELETE FROM t; nonsense'])).toThrow('syntax error');
  migrate(db, [...first, 'ALTER TABLE t ADD b DEFAULT 2']);
  expect(db.prepare('SELECT * FROM t').all()).toEqual([{ a: 1, b: 2 }]);
  expect(() => migrate(db, first)).toThrow('from a newer gpugate');
});

test('simulated and real results never share a database', () => {
  const file = join(scratchDir(), 'db');
  openStore(file, true).close();
  expect(() => openStore(file, false)).toThrow('holds simulated results');
});

test('a file that is no database is refused by name', () => {
  const file = join(scratchDir(), 'db');
  writeFileSync(file, 'not a database '.repeat(100));
  expect(() => openStore(file, false)).toThrow(`cannot open ${file}`);
});

test('attempts and records come back as they went in', async () => {
  const store = openStore(':memory:', true);
  store.runs.add({ id: 'r', state: 'running' }, {}, { idempotencyKey: null, requestHash: '' });
  const journal = {
    addRound: (round) => store.evidence.addRound('r', round),
    addAttempt: store.evidence.attemptWriter('r'),
  };
  const { attempts, records } = await simulate({ nodes: 3, faults: [{ kind: 'hang', node: 1 }] }, { journal });
  for (const [name, record] of [...records, ...records]) store.records.put(name, record);
  expect(store.evidence.attemptsOf('r')).toEqual(attempts);
  expect(store.records.all()).toEqual(records);
});

test('a data directory takes one server at a time', () => {
  const file = join(scratchDir(), 'lock');
  const unlock = lockDataDir(file, 'DIR');
  expect(() => lockDataDir(file, 'DIR')).toThrow('DIR is already in use');
  unlock();
  lockDataDir(file, 'DIR')();
});
