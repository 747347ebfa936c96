// Makes the npm tarball, and a .deb, an RPM and a tar.gz each for the agent and the server, from dist/.

import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { create } from 'tar';
import { messageOf } from '../../shared/errors.ts';
import { MiB } from '../../shared/units.ts';
import { VERSION } from '../../shared/version.ts';
import { writeDeb } from './deb.ts';
import { writeRpm } from './rpm.ts';
import { arm64Target, nativeTarget, type Target } from './target.ts';
import { writeTree } from './tree.ts';

const { values } = parseArgs({
  options: {
    output: { type: 'string' },
    arch: { type: 'string', default: process.arch },
    node: { type: 'string' },
    only: { type: 'string' },
    fast: { type: 'boolean' },
    'tar-only': { type: 'boolean' },
  },
});
// A folder for each architecture, so that neither build replaces the other's SHA256SUMS.
const folder = values.output ?? (values.arch === process.arch ? 'build/packages' : `build/packages-${values.arch}`);
const output = resolve(folder);
const wanted = (part: string) => values.only?.split(',').includes(part) ?? true;
const staging = mkdtempSync(join(tmpdir(), 'gpugate-package-'));
process.once('exit', () => rmSync(staging, { recursive: true, force: true }));
process.umask(0o022);

function chooseTarget(): Target {
  try {
    if (values.arch === process.arch && !values.node) return nativeTarget();
    if (values.arch !== 'arm64') throw new Error('--arch takes arm64, and --node goes only with that');
    if (!values.node) throw new Error('--arch arm64 needs --node FOLDER, an unpacked linux-arm64 release of Node');
    return arm64Target(values.node, join(staging, 'libraries'), wanted('server'));
  } catch (error) {
    console.error(`Cannot package: ${messageOf(error)}`);
    process.exit(2);
  }
}

mkdirSync(output, { recursive: true });

const made: string[] = [];
if (wanted('npm')) {
  execFileSync('npm', ['pack', '--ignore-scripts', '--silent', '--pack-destination', output], {
    stdio: ['ignore', 'ignore', 2],
  });
  made.push(`gpugate-${VERSION}.tgz`);
}
let target: Target | undefined;
for (const daemon of (['agent', 'server'] as const).filter(wanted)) {
  const name = `gpugate-${daemon}`;
  const root = join(staging, daemon);
  target ??= chooseTarget();
  await writeTree(daemon, target, join(root, 'opt', name));
  const file = `${name}-${VERSION}-linux-${target.arch}.tar.gz`;
  const gzip = { level: values.fast ? 1 : 9 };
  await create({ file: join(output, file), cwd: join(root, 'opt'), portable: true, gzip }, [name]);
  made.push(file);
  if (values['tar-only']) continue;
  const hasRpm = spawnSync('rpmbuild', ['--version']).status === 0;
  const rpm = hasRpm && writeRpm(daemon, target.arch, join(root, 'opt', name), `${root}-rpm`, output, gzip.level);
  if (rpm) made.push(rpm);
  else
    console.error(
      `${hasRpm ? "It needs a newer glibc than Red Hat 9's" : 'rpmbuild was not found'}, so there is no RPM of ${name}.`,
    );
  if (spawnSync('dpkg-deb', ['--version']).status === 0)
    made.push(writeDeb(daemon, target.arch, root, output, gzip.level));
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
  console.log(`${join(folder, file)}  ${(statSync(join(output, file)).size / MiB).toFixed(1)} MiB`);
