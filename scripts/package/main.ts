// Makes the npm tarball, and a .deb and a tar.gz each for the agent and the server, from dist/.

import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { create } from 'tar';
import { MiB } from '../../shared/units.ts';
import { VERSION } from '../../shared/version.ts';
import { writeDeb } from './deb.ts';
import { writeTree } from './tree.ts';

const { values } = parseArgs({
  options: {
    output: { type: 'string', default: 'build/packages' },
    only: { type: 'string' },
    fast: { type: 'boolean' },
  },
});
const output = resolve(values.output);
const wanted = (part: string) => values.only?.split(',').includes(part) ?? true;
const staging = mkdtempSync(join(tmpdir(), 'gpugate-package-'));
process.once('exit', () => rmSync(staging, { recursive: true, force: true }));
process.umask(0o022);
mkdirSync(output, { recursive: true });

const made: string[] = [];
if (wanted('npm')) {
  execFileSync('npm', ['pack', '--ignore-scripts', '--silent', '--pack-destination', output], {
    stdio: ['ignore', 'ignore', 2],
  });
  made.push(`gpugate-${VERSION}.tgz`);
}
for (const daemon of (['agent', 'server'] as const).filter(wanted)) {
  const name = `gpugate-${daemon}`;
  const root = join(staging, daemon);
  await writeTree(daemon, join(root, 'opt', name));
  const file = `${name}-${VERSION}-linux-${process.arch}.tar.gz`;
  const gzip = { level: values.fast ? 1 : 9 };
  await create({ file: join(output, file), cwd: join(root, 'opt'), portable: true, gzip }, [name]);
  made.push(file);
  if (spawnSync('dpkg-deb', ['--version']).status === 0) made.push(writeDeb(daemon, root, output, values.fast ? 1 : 9));
  else console.error(`dpkg-deb was not found, so there is no .deb of ${name}.`);
}

const sums = made.map(
  (file) =>
    `${createHash('sha256')
      .update(readFileSync(join(output, file)))
      .digest('hex')}  ${file}\n`,
);
writeFileSync(join(output, 'SHA256SUMS'), sums.join(''));
for (const file of made)
  console.log(`${join(values.output, file)}  ${(statSync(join(output, file)).size / MiB).toFixed(1)} MiB`);
