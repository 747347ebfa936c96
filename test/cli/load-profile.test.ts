import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadProfile } from '../../cli/load-profile.ts';
import { isSameProfile } from '../../server/engine/model/profile.ts';
import { BUILT_IN_NAMES, resolveProfile } from '../../server/profiles/resolve.ts';
import { objectSource } from '../../shared/yaml-file.ts';
import { scratchDir } from '../support/scratch.ts';

function load(text, others = {}) {
  const dir = scratchDir();
  for (const [name, content] of Object.entries({ 'p.yaml': text, ...others })) writeFileSync(join(dir, name), content);
  return loadProfile(join(dir, 'p.yaml'));
}

test.each(BUILT_IN_NAMES)('%s is valid, and is unchanged by being sent to a server', (name) => {
  const profile = loadProfile(name);
  expect(JSON.stringify(resolveProfile(objectSource(JSON.parse(JSON.stringify(profile)), name)))).toBe(
    JSON.stringify(profile),
  );
});

test('a profile extends a file that extends a built-in one; its own limits are firm, and null removes one', () => {
  const profile = load(
    'name: child\nextends: base.yaml\nnccl: {node: {minBusbwGBps: {all_reduce: 200}}, rails: {minShare: null}}',
    {
      'base.yaml': 'name: base\nextends: h800-sxm\nrdma: {rateGbps: 200}',
    },
  );
  expect(profile).toMatchObject({
    name: 'child',
    gpus: { count: 8 },
    rdma: { ports: 8, rateGbps: 200 },
    nccl: { node: { size: '8GiB' } },
  });
  expect(profile.provisional).not.toContain('nccl.node.minBusbwGBps.all_reduce');
  expect(profile.provisional).toContain('nccl.allNodes.minShare');
  expect(profile.nccl.rails.minShare).toBeUndefined();
});

test('a file saved on Windows reads the same', () => {
  const text = 'name: x\ngpus:\n  count: 8\n';
  expect(load(Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, 'utf16le'))).toEqual(load(text));
});

test('a carriage return alone ends a line', () => {
  const text = 'name: x\ngpus:\n  count: 8\n';
  expect(load(text.replaceAll('\n', '\r'))).toEqual(load(text));
});

test.each([
  ['name: x\ngpus:\n  cuont: 8', /p.yaml:3: gpus.cuont: unknown key/],
  ['name: x\nnccl:\n  rails:\n    size: 512MB', /p.yaml:4: nccl.rails.size: .*512MiB/],
  ['name: x\nnccl:\n  rails: {minShare: 85}', /p.yaml:3: .*write 0.85/],
  ['name: x\nnccl:\n  env:\n    NCCL_TIMEOUT: 20', /p.yaml:4: .*not a variable that NCCL knows/],
  ['name: x\nnccl: {env: {NCCL_TOPO_FILE: /x}}', /only in the agent's own config/],
  ['name: x\nname: y', /p.yaml:2: .*unique/],
  ['name: x\nextends: h900', /p.yaml:2: extends: there is no built-in profile "h900"/],
  ['name: x\nextends: p.yaml', /extends itself/],
  ['name: x\nrdma: {rateGbps: 400}', /p.yaml:2: rdma: this would never be judged: state rdma.ports/],
  ['name: x\nnccl: {node: {minBusbwGBps: {all_reduce: 9}}}', /state gpus.count/],
  ['name: x\nrdma: {ports: 0}\nroce: {ecn: true}', /roce: this would never be judged/],
  ['name: x\nextends: h100-sxm\nprovisional: [rdma]', /rdma.ports cannot be provisional/],
  ['name: x\nversions: {driver: ">=570, <580"}', /versions.driver: .*>=570.10/],
  ['name: x\nprovisional: [nccl.nothing]', /there is no limit nccl.nothing/],
  ['', /a profile is a mapping/],
])('%j is refused with its place and cause', (text, message) => {
  expect(() => load(text)).toThrow(message);
});

test('a node with no fabric inherits no limits on one', () => {
  const profile = load('name: alone\nextends: h100-sxm\nrdma: {ports: 0}');
  expect([profile.rdma, profile.nccl.rails.minShare, profile.nvlink.links]).toEqual([{ ports: 0 }, undefined, 18]);
});

test('a profile pasted from a web page reads the same', () => {
  expect(load('```yaml\nname:\u00a0x\ngpus:\n\u00a0\u00a0count: 8\n```\n')).toEqual(
    load('name: x\ngpus:\n  count: 8\n'),
  );
});

test.each([
  ['nccl:\n  # node:\n  #   size: 1GiB', /p.yaml:3: nccl: it is blank, .*nccl.rails.minShare.*write null/],
  ['nccl:\n  rails:\n    minShare:   # to be agreed', /p.yaml:5: nccl.rails.minShare: it is blank, .* 1 limit of h800/],
  ['gpus: {count: 8, minMemoryGBps}', /p.yaml:3: gpus.minMemoryGBps: it is blank/],
  ['host: &none\nnvlink: *none', /p.yaml:3: host: it is blank/],
  ['tcp:', /p.yaml:3: tcp: it is blank/],
])('the blank in %j is refused', (text, message) => {
  expect(() => load(`name: x\nextends: h800-sxm\n${text}`)).toThrow(message);
});

test('a blank that removes nothing changes nothing', () => {
  const head = 'name: x\nextends: h800-sxm\n';
  expect(load(`${head}nccl:\n  env:\n    # NCCL_IB_TC: 106\n  sweep:\n  rack:`)).toEqual(load(head));
});

test.each(['null', '~'])('a written %s removes limits, and the profile lists them', (word) => {
  const profile = load(`name: x\nextends: h800-sxm\nnccl: ${word}`);
  expect(profile.nccl).toBeUndefined();
  expect(profile.removed).toEqual({
    'nccl.node.size': '8GiB',
    'nccl.node.minBusbwGBps.all_reduce': '190',
    'nccl.rails.minShare': '0.85',
    'nccl.allNodes.size': '8GiB',
    'nccl.allNodes.minShare': '0.75',
  });
  expect(resolveProfile(objectSource(JSON.parse(JSON.stringify(profile)), 'sent'))).toEqual(profile);
  expect(isSameProfile(profile, { ...profile, removed: undefined })).toBe(true);
});

test('what a parent removed stays listed until it is set again', () => {
  const base = 'name: base\nextends: h800-sxm\ngpus: {minMemoryGBps: null, minHostCopyGBps: null}';
  expect(
    load('name: x\nextends: base.yaml\nremoved: null\ngpus: {minHostCopyGBps: 40}', { 'base.yaml': base }).removed,
  ).toEqual({ 'gpus.minMemoryGBps': '1920' });
});

test('text that looks like a number keeps its spelling, and a number stays one', () => {
  const profile = load(
    'name: 007\nextends: 2024\nversions: {driver: 570.10, firmware: [28.40, 28.39.1002]}\nnccl: {env: {NCCL_IB_TC: 106, NCCL_IB_PKEY: 0x8001}}',
    { 2024: 'name: base\ngpus: {count: 08, model: 4090}' },
  );
  expect(profile).toMatchObject({
    name: '007',
    gpus: { count: 8, model: '4090' },
    versions: { driver: '570.10', firmware: ['28.40', '28.39.1002'] },
    nccl: { env: { NCCL_IB_TC: 106, NCCL_IB_PKEY: '0x8001' } },
  });
});

test('another encoding is refused in a value, and harmless in a comment', () => {
  expect(load(Buffer.from('name: x # für das Rechenzentrum im Norden', 'latin1')).name).toBe('x');
  expect(() => load(Buffer.from('name: x\ndescription: Halle Süd, Reihe 4', 'latin1'))).toThrow(
    /p.yaml:2: .*save it as UTF-8/,
  );
  expect(() => load(Buffer.from('6e616d653a2078202320d6f7bbfac3fb', 'hex'))).toThrow('such as GBK: save it as UTF-8');
});
