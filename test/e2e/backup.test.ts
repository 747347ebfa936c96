import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import Database from 'better-sqlite3';
import { create } from 'tar';
import { expect, onTestFinished, test } from 'vitest';
import { startServer } from '../../server/server.ts';
import { backUp, restore } from '../../server/store/backup.ts';
import { fleetOf, pairGate, restOf, silent } from '../support/fleet.ts';
import { createSandbox } from '../support/processes.ts';
import { scratchDir } from '../support/scratch.ts';

const listen = { host: '127.0.0.1', port: 0 };

test('a backup taken in mid-run restores verdicts, evidence, tokens and the trust of agents, and the run goes on', async () => {
  const sandbox = createSandbox();
  onTestFinished(sandbox.close);
  const gate = pairGate();
  const fleet = await fleetOf(
    { nodes: 4, faults: [{ kind: 'missing-gpu', node: 1, rail: 0 }] },
    { wrapHost: gate.wrapHost },
  );
  const first = await fleet.run({ nodes: 'gpu0001' });
  const evidence = await fleet.get(`/v1/runs/${first.id}/attempts`);
  const { id } = (await fleet.call('POST', '/v1/runs', { nodes: 'gpu[0002-0004]' })).body;
  await gate.whenHolding(1);

  const saved = await sandbox.run(['backup', '--data-dir', fleet.dataDir]);
  const file = join(sandbox.dir, saved.stdout.trim());
  expect([saved.code, saved.stderr]).toEqual([0, expect.stringContaining('4 nodes and 2 runs')]);
  expect([readdirSync(sandbox.dir), statSync(file).mode & 0o777]).toEqual([[basename(file)], 0o600]);
  await fleet.server.close();
  gate.open();

  expect((await sandbox.run(['restore', file, '--data-dir', 'new'])).code).toBe(0);
  const server = await startServer({ dataDir: join(sandbox.dir, 'new'), listen, log: silent, simulated: true });
  onTestFinished(server.close);
  const restored = restOf({ url: server.url, adminToken: fleet.adminToken });
  expect(await restored.get(`/v1/runs/${first.id}`)).toEqual(first);
  expect(await restored.get(`/v1/runs/${first.id}/attempts`)).toEqual(evidence);
  expect(await restored.get('/v1/nodes/gpu0001/gate')).toMatch(/^deny gpu.count/);
  expect((await restored.ended(id)).nodes.map(({ status }) => status)).toEqual(['pass', 'pass', 'pass']);
});

test('a damaged, foreign or newer backup is refused and leaves nothing, and no restore covers a server', async () => {
  const dir = scratchDir();
  const at = (name) => join(dir, name);
  await (await startServer({ dataDir: at('server'), listen, log: silent })).close();
  await backUp(at('server'), at('good'));
  const bytes = readFileSync(at('good'));
  writeFileSync(at('cut'), bytes.subarray(0, -30));
  writeFileSync(
    at('flipped'),
    bytes.map((byte, index) => (index === bytes.length >> 1 ? byte ^ 1 : byte)),
  );
  writeFileSync(at('text'), 'not a backup');
  await create({ file: at('keys-only'), cwd: at('server') }, ['ca.key', 'ca.pem']);
  const db = new Database(at('server/gpugate.db'));
  db.pragma('user_version = 999');
  db.close();
  await create({ file: at('newer'), cwd: at('server') }, ['ca.key', 'ca.pem', 'gpugate.db']);

  const causes = {
    cut: 'cannot restore',
    flipped: 'cannot restore',
    text: 'cannot restore',
    absent: 'there is no such file',
    'keys-only': 'holds no gpugate.db',
    newer: 'from a newer gpugate',
  };
  for (const [name, cause] of Object.entries(causes)) {
    await expect(restore(at(name), at('new'))).rejects.toThrow(cause);
    expect(readdirSync(at('new'))).toEqual([]);
  }
  await expect(restore(at('good'), at('server'))).rejects.toThrow('already holds gpugate.db');
  await expect(backUp(at('server'), at('absent/backup'))).rejects.toThrow(`there is no folder ${at('absent')}`);
  await expect(backUp(at('new'), at('other'))).rejects.toThrow("not a server's data directory");
  await expect(backUp(at('server'), at('server/ca.key'))).rejects.toThrow("the server's own files");
});
