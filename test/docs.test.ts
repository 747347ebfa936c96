import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { programOf } from '../cli/program.ts';

const read = (file) => readFileSync(file, 'utf8');
const PAGES = readdirSync('docs').flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : []));
const { scripts } = JSON.parse(read('package.json'));
const program = programOf(() => async () => {});

const anchorsOf = (file) =>
  [...read(file).matchAll(/^#+ (.+)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

/** The words of a command line that gpugate would not know. */
function unknownIn(line) {
  const words = line.trim().split(/\s+/);
  let command = program;
  while (command.commands.length > 0 && /^[a-z]+$/.test(words[0] ?? '')) {
    const word = words.shift();
    command = command.commands.find((each) => each.name() === word);
    if (!command) return [word];
  }
  const flags = ['--help', ...command.options.map(({ long }) => long)];
  const own = words.includes('--') ? words.slice(0, words.indexOf('--')) : words;
  return own.filter((word) => word.startsWith('--') && !flags.includes(word.split('=')[0]));
}

test('the README lists every page', () => {
  expect(PAGES.filter((page) => !read('README.md').includes(`(${page})`))).toEqual([]);
});

describe.each(['README.md', ...PAGES])('%s', (page) => {
  const matches = (pattern) => [...read(page).matchAll(pattern)].map(([, found]) => found);

  test('links only to what exists', () => {
    const broken = matches(/\]\((?!https?:)([^)]+)\)/g).filter((link) => {
      const [path, anchor] = link.split('#');
      const file = path ? join(dirname(page), path) : page;
      return !existsSync(file) || (anchor && !anchorsOf(file).includes(anchor));
    });
    expect(broken).toEqual([]);
  });

  test('names only scripts, commands and flags that exist', () => {
    expect(matches(/npm run ([\w:-]+)/g).filter((name) => !scripts[name])).toEqual([]);
    const programs = [
      ...matches(/npm run rig -- ([a-z][\w-]*)/g).map((name) => `test/rigs/${name}.ts`),
      ...matches(/npm run bench -- ([a-z][\w-]*)/g).map((name) => `test/bench/${name}.ts`),
    ];
    expect(programs.filter((file) => !existsSync(file))).toEqual([]);
    const code = matches(/```sh\n([\s\S]+?)```/g)
      .join('')
      .replaceAll('\\\n', '')
      .replace(/^ *(?:helm .*|kubectl .*? -- )/gm, '');
    const lines = [
      // "gpugate rolling run" is a drain's reason in Slurm.
      ...matches(/`gpugate (?!rolling run)([^`]+)`/g),
      ...[...code.matchAll(/(?:^|[\s('])gpugate ([^\n#|>;&)']+)/g)].map(([, line]) => line),
    ];
    expect(lines.filter((line) => unknownIn(line).length > 0)).toEqual([]);
  });
});
