import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import Database from 'better-sqlite3';
import { expect, test } from 'vitest';
import { describeCause } from '../../server/engine/model/cause.ts';
import { partName } from '../../server/engine/model/part.ts';
import { openStore } from '../../server/store/store.ts';
import { scratchDir } from '../support/scratch.ts';

/** The outcomes of a released database, with any more that are given, as they were and as they are read now. */
function migrated(release, more = []) {
  const file = join(scratchDir(), 'gpugate.db');
  writeFileSync(file, gunzipSync(readFileSync(`test/fixtures/releases/${release}/gpugate.db.gz`)));
  const db = new Database(file);
  const add = db.prepare("INSERT INTO outcomes VALUES ('gpu0001', ?, ?, ?)");
  for (const outcome of more) add.run(outcome.check, outcome.part, JSON.stringify(outcome));
  const before = db.prepare('SELECT json FROM outcomes ORDER BY node, rowid').pluck().all().map(JSON.parse);
  db.close();
  const store = openStore(file, true);
  const after = [...store.records.all()].sort().flatMap(([, { outcomes }]) => outcomes);
  store.close();
  return { before, after };
}

const inWords = ({ part, cause, ...rest }) => ({
  ...rest,
  part: partName(part),
  reason: cause && describeCause(cause),
});

test.each(['format-1', '0.1.0'])('every outcome of %s says what it said', (release) => {
  const { before, after } = migrated(release);
  expect(before.some(({ reason }) => reason)).toBe(true);
  expect(after.map(inWords)).toEqual(before);
});

test('each kind of part and cause that was stored as words gets its type', () => {
  const outage = 'all 4 ports of rail 1 on leaf0 are inactive';
  const message = 'a pair through the uplinks of leaf1 on rail 2 reaches 23 GB/s: too little';
  const cases = [
    ['', 'not tested because of gpu.count', { kind: 'node' }, { kind: 'finding', code: 'gpu.count' }],
    [
      'rail 12',
      `fabric.uplink: ${message}`,
      { kind: 'rail', rail: 12 },
      { kind: 'fabric', code: 'fabric.uplink', message },
    ],
    ['rail 1', outage, { kind: 'rail', rail: 1 }, { kind: 'outage', message: outage }],
    [
      'rail 0',
      'not tested because perftest failed it',
      { kind: 'rail', rail: 0 },
      { kind: 'failed-test', test: 'perftest' },
    ],
    ['GPU 7', 'the run ended before it was measured', { kind: 'gpu', index: 7 }, { kind: 'unfinished' }],
    ['GPU memory', '["odd"]', { kind: 'named', name: 'GPU memory' }, { kind: 'other', text: '["odd"]' }],
  ];
  const { after } = migrated(
    '0.1.0',
    cases.map(([part, reason]) => ({ check: 'x', part, result: 'error', findings: [], reason })),
  );
  expect(after.filter(({ check }) => check === 'x').map(({ part, cause }) => [part, cause])).toEqual(
    cases.map((each) => each.slice(2)),
  );
});

test('a failure that maintenance excused is marked as that', () => {
  const findings = [{ code: 'gpu.ecc', severity: 'error', message: 'GPU 0 has had an error (in maintenance)' }];
  const { after } = migrated('0.1.0', [{ check: 'x', part: '', result: 'error', findings }]);
  expect(after.filter(({ inMaintenance }) => inMaintenance)).toMatchObject([{ check: 'x', inMaintenance: true }]);
});

test('a built-in profile is marked as chosen, unless some run named it', () => {
  const chosenIn = (sql) => {
    const file = join(scratchDir(), 'gpugate.db');
    writeFileSync(file, gunzipSync(readFileSync('test/fixtures/releases/format-1/gpugate.db.gz')));
    new Database(file).exec(sql).close();
    const store = openStore(file, true);
    const { name, chosen } = store.records.all().get('gpu0001').profile;
    store.close();
    return [name, chosen];
  };
  expect(chosenIn('')).toEqual(['h800-sxm', true]);
  const naming =
    "UPDATE runs SET spec_json = json_set(spec_json, '$.profile', json((SELECT json FROM profiles WHERE json ->> 'name' = 'h800-sxm')))";
  expect(chosenIn(naming)).toEqual(['h800-sxm', undefined]);
});
