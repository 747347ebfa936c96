import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readSettings, serverSettingsSchema } from '../../cli/settings.ts';
import { serverConfigSchema } from '../../server/config.ts';
import { journalLinesOf } from '../../shared/log.ts';
import { scratchDir } from '../support/scratch.ts';

function read(yaml, env = {}, flags = {}) {
  const config = join(scratchDir(), 'server.yaml');
  writeFileSync(config, yaml);
  return readSettings('server', { config, ...flags }, serverSettingsSchema, serverConfigSchema, env);
}

test('a flag outranks a variable, which outranks the file', () => {
  const { settings, config } = read(
    'dataDir: /file\nlisten: file:1\ntlsCert: file\ngate: {require: accepted}',
    { GPUGATE_DATA_DIR: '/variable', GPUGATE_LISTEN: 'variable:1', GPUGATE_TLS_NAME: 'a, b', GPUGATE_TLS_CERT: '' },
    { dataDir: '/flag' },
  );
  expect(settings).toEqual({ dataDir: '/flag', listen: 'variable:1', tlsCert: 'file', tlsName: ['a', 'b'] });
  expect(config.gate.require).toBe('accepted');
});

test('a mistake is named where it was made', () => {
  expect(() => read('dataDir: /a\nlisten: 7400')).toThrow('server.yaml:2: listen: write HOST:PORT');
  expect(() => read('\n\ndatadir: /a')).toThrow('server.yaml:3: datadir: unknown key');
  expect(() => read('- a')).toThrow('server.yaml:1');
  expect(() => read('', { GPUGATE_LISTEN: 'head' })).toThrow('GPUGATE_LISTEN: "head" is not an address');
  expect(() => read('', {}, { logLevel: 'loud' })).toThrow('--log-level: ');
});

test('a line for the journal has a priority, plain words and no second line that could pose as another entry', () => {
  const entry = { level: 'warn', time: 'now', msg: 'agent\n<3>reached', node: 'gpu01', cause: 'no route', port: 7401 };
  expect(journalLinesOf(JSON.stringify(entry))).toBe('<4>agent <3>reached node=gpu01 cause="no route" port=7401\n');
  expect(journalLinesOf(JSON.stringify({ level: 'error', msg: 'failed', err: { stack: 'Error: x\n  at y' } }))).toBe(
    '<3>failed\n<3>Error: x\n<3>at y\n',
  );
});
