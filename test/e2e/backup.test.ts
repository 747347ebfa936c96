import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { constants, gunzipSync } from 'node:zlib';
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

/** A stopped server's folder, and a way to run a command that is killed just before some call to the file system. */
async function killable() {
  const sandbox = createSandbox();
  onTestFinished(sandbox.close);
  const at = (name) => join(sandbox.dir, name);
  await (await startServer({ dataDir: at('server'), listen, log: silent })).close();
  function runKilled(args, call, nth) {
    const hook = sandbox.write(
      'kill.mjs',
      `import fs from 'node:fs';
      import { syncBuiltinESMExports } from 'node:module';
      const real = fs.${call};
      let calls = 0;
      fs.${call} = (...args) => (++calls === ${nth} ? process.kill(process.pid, 'SIGKILL') : real(...args));
      syncBuiltinESMExports();`,
    );
    return sandbox.run(args, { NODE_OPTIONS: `--import=${pathToFileURL(hook)}` });
  }
  return { at, runKilled };
}

test.each([
  ['chmodSync', 1],
  ['renameSync', 2],
  ['renameSync', 4],
])('no server starts from a restore that was killed at %s %i, and restoring again mends it', async (call, nth) => {
  const { at, runKilled } = await killable();
  await backUp(at('server'), at('good'));
  expect((await runKilled(['restore', 'good', '--data-dir', 'new'], call, nth)).code).toBeNull();
  await expect(startServer({ dataDir: at('new'), listen, log: silent })).rejects.toThrow('run `gpugate restore` again');

  await restore(at('good'), at('new'));
  expect(readdirSync(at('new'))).toEqual(['admin.token', 'ca.key', 'ca.pem', 'gpugate.db']);
  const server = await startServer({ dataDir: at('new'), listen, log: silent });
  onTestFinished(server.close);
  expect(server.adminToken).toBe(readFileSync(at('server/admin.token'), 'utf8').trim());
});

test('a killed backup leaves no secret, and the next removes what it did leave, but not the draft of one under way', async () => {
  const { at, runKilled } = await killable();
  const db = new Database(at('server/gpugate.db'));
  db.exec('CREATE TABLE bulk AS SELECT randomblob(300000)');
  db.close();
  const drafts = () => readdirSync(at('')).filter((name) => name.startsWith('.gpugate'));
  expect((await runKilled(['backup', '--data-dir', 'server', '--output', 'out'], 'appendFileSync', 1)).code).toBeNull();
  const [draft] = drafts();
  const left = readdirSync(at(draft)).map((name) => readFileSync(at(`${draft}/${name}`)));
  const unpacked = gunzipSync(readFileSync(at(`${draft}/archive`)), { finishFlush: constants.Z_SYNC_FLUSH });
  expect([existsSync(at('out')), unpacked.length > 250_000]).toEqual([false, true]);
  for (const secret of ['PRIVATE KEY', 'gg_admin'])
    expect(Buffer.concat([...left, unpacked]).includes(secret)).toBe(false);

  await Promise.all([backUp(at('server'), at('one')), backUp(at('server'), at('two'))]);
  expect(drafts()).toEqual([]);
  for (const name of ['one', 'two']) expect(await restore(at(name), at(`from-${name}`))).toEqual({ nodes: 0, runs: 0 });
});
