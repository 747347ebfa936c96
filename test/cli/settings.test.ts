import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { agentConfigSchema } from '../../agent/config.ts';
import { agentSettingsSchema, parseConfig, readSettings, serverSettingsSchema } from '../../cli/settings.ts';
import { serverConfigSchema } from '../../server/config.ts';
import { journalLinesOf } from '../../shared/log.ts';
import { yamlSource } from '../../shared/yaml-file.ts';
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

const agentOf = (yaml) => parseConfig(yamlSource(yaml, 'agent.yaml'), agentSettingsSchema, agentConfigSchema);

test("the agent's arguments, variables and names are as they were typed", () => {
  const args = ['28.40', '007', '0x1F', '1e3', '+5', '12345678901234567890', '.inf', 'True', '~', '5'];
  const { settings, config } = agentOf(`
name: 0042
commandDeadlineSeconds: 40.0
slurm: {enabled: False}
nccl: {env: {FIRMWARE: &firmware 28.40}}
ncclTests: {directory: /opt, launcher: srun, reservation: 2027.10, args: [--time, 1.50, *firmware]}
siteChecks:
  - &first {name: 1.0, command: [true, ${args.join(', ')}]}
  - {<<: *first, name: 1.00}`);
  expect(settings.name).toBe('0042');
  expect(config).toMatchObject({
    commandDeadlineSeconds: 40,
    slurm: { enabled: false },
    nccl: { env: { FIRMWARE: '28.40' } },
    ncclTests: { reservation: '2027.10', args: ['--time', '1.50', '28.40'] },
    siteChecks: ['1.0', '1.00'].map((name) => ({ name, command: ['true', ...args] })),
  });
});

test('a choice may be typed in any letter case, and other text keeps its own', () => {
  const { settings, config } = agentOf('name: Warn\nlogLevel: WARN\nslurm: {enabled: Auto}');
  expect([settings.name, settings.logLevel, config.slurm.enabled]).toEqual(['Warn', 'warn', 'auto']);
});

test.each([
  ['advertise: 7401', 'agent.yaml:1: advertise: write HOST:PORT'],
  ['slurm:\n  conf: false', 'agent.yaml:2: slurm.conf: '],
  ['slurm:\n  # conf: /x', 'agent.yaml:1: slurm: it is blank'],
  ['nccl:\n  env:\n    A: !eth0 x', 'agent.yaml:3: Unresolved tag: !eth0'],
  ['nccl:\n  env:\n    A: *.so', 'agent.yaml:3: *.so has no anchor above it; put text in quotes'],
])('%j is refused', (yaml, message) => expect(() => agentOf(yaml)).toThrow(message));

test('comments in JSON are passed over, and slashes in text are not', () => {
  const text = `// A scenario. It's "small".
{ "nodes": 64, /* two
  leaves: 32 */ "url": "http://a // b /* c */", "faults": [
  { "kind": "hang", "node": 20 },   // -> nccl.hang: with leaf (as a string, "leaf1")
// { "kind": "hang", "node": 21 },
  { "kind": "wrong-data", "node": 33// last
} ] }   // -> nccl.wrong-data`;
  const source = yamlSource(text, 'f');
  expect(source.data).toEqual({
    nodes: 64,
    url: 'http://a // b /* c */',
    faults: [
      { kind: 'hang', node: 20 },
      { kind: 'wrong-data', node: 33 },
    ],
  });
  expect(source.refuse([{ path: ['faults', 1], message: 'no' }]).message).toBe('f:6: faults.1: no');
  expect(yamlSource('a: //nas/share\nb: [/dev/*, x*/]', 'f').data).toEqual({ a: '//nas/share', b: ['/dev/*', 'x*/'] });
});
