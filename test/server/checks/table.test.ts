import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { CATALOGUE } from '../../../server/engine/catalogue.ts';
import { isBenchmark } from '../../../server/engine/model/check.ts';
import { BUILT_IN } from '../../../server/profiles/built-in.ts';

const tables = [...new Set(CATALOGUE.checks.flatMap(({ codes }) => codes))].map(({ table }) => table);

test('each check comes after those that it depends on', () => {
  const ids = CATALOGUE.checks.map(({ id }) => id);
  expect(new Set(ids).size).toBe(ids.length);
  for (const [index, { dependsOn, spoiltBy = [] }] of CATALOGUE.checks.entries())
    expect(ids.slice(0, index)).toEqual(expect.arrayContaining([...dependsOn, ...spoiltBy]));
});

test('each benchmark says which keys set it up, and they exist', () => {
  const keys = readFileSync('docs/profile-keys.md', 'utf8');
  for (const { id, setUpBy } of CATALOGUE.checks.filter(isBenchmark)) {
    expect(setUpBy, id).toBeDefined();
    for (const key of setUpBy(BUILT_IN[0].profile)) expect(keys).toContain(`| \`${key}\` |`);
  }
});

test('each code is declared once, and is in the manual', () => {
  const codes = tables.flatMap(Object.keys);
  expect(new Set(codes).size).toBe(codes.length);
  const manual = readFileSync('docs/checks.md', 'utf8');
  expect(codes.filter((code) => !manual.includes(`| \`${code}\` |`))).toEqual([]);
});

test('no remedy repeats advice that is wrong or unsafe', () => {
  expect(JSON.stringify(tables)).not.toMatch(/netq|enable-gdr|NCCL_TIMEOUT|voltage|(off|disable) the firewall/i);
});

test.each(BUILT_IN.map(({ profile }) => [profile.name, profile]))(
  'every limit of %s has its source',
  (_, { name, description, sources, provisional, inferred, ...limits }) => {
    const pathsIn = (value, path) =>
      typeof value === 'object'
        ? Object.entries(value).flatMap(([key, inner]) => pathsIn(inner, [...path, key]))
        : path.join('.');
    expect(Object.keys(sources).sort()).toEqual(pathsIn(limits, []).sort());
  },
);
