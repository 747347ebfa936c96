import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { InputError } from '../../shared/errors.ts';
import { packageFile } from '../../shared/package-files.ts';
import { printLines } from '../output/text.ts';
import type { Daemon } from '../settings.ts';
import type { SetupFile, SetupTarget } from './target.ts';

export const unitOf = (daemon: Daemon): string => `gpugate-${daemon}.service`;

/** Quoted as systemd reads it. */
export const unitWord = (text: string): string => JSON.stringify(text).replaceAll('%', '%%');

/** How this very gpugate is started: by a package's launcher, or by Node. */
const ownCommand = (): string[] =>
  existsSync(packageFile('bin/gpugate'))
    ? [packageFile('bin/gpugate')]
    : [process.execPath, packageFile('dist/gpugate.js')];

/** ProtectHome and PrivateTmp, in the server's unit. */
export function assertServerSees(paths: readonly (string | undefined)[], remedy: string): void {
  const hidden = paths.find((path) => /^\/(root|home|run\/user|tmp|var\/tmp)(\/|$)/.test(path ?? ''));
  if (hidden) throw new InputError(`the server's sandbox hides ${hidden}: ${remedy}`);
}

/** With a first line by which a later setup can tell that nobody has edited it. */
const stamped = (text: string) =>
  `# Written by gpugate setup, which leaves it alone once edited. ${createHash('sha256').update(text).digest('hex').slice(0, 16)}\n${text}`;

/** The unit, unless a .deb has brought it, or the site has one of its own. */
export function unitFilesOf(target: SetupTarget, daemon: Daemon): SetupFile[] {
  const path = `/etc/systemd/system/${unitOf(daemon)}`;
  if (target.linkOf(path) === '/dev/null')
    throw new InputError(`${unitOf(daemon)} is masked; to set it up, first run systemctl unmask`);
  const present = target.read(path);
  if (present !== null && present !== stamped(present.slice(present.indexOf('\n') + 1))) {
    printLines([`kept ${target.at(path)}, which the site has edited`]);
    return [];
  }
  if (present === null && target.read(`/lib/systemd/system/${unitOf(daemon)}`) !== null) return [];
  const template = packageFile(`${daemon}/deploy/${unitOf(daemon)}`);
  if (!existsSync(template)) throw new InputError(`this command is in the gpugate-${daemon} package`);
  if (daemon === 'server' && target.isLive)
    assertServerSees(ownCommand(), 'install the package, or put gpugate and Node under /opt or /usr');
  const command = ownCommand().map(unitWord).join(' ').replaceAll('$', '$$$$');
  const text = readFileSync(template, 'utf8')
    .replace(/^ExecStart=\S+/m, () => `ExecStart=${command}`)
    .replace(
      /^Documentation=.*/m,
      () => `Documentation=${unitWord(`file:${encodeURI(packageFile('docs/install.md'))}`)}`,
    );
  return [{ path, text: stamped(text) }];
}
