import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { sleep, systemClock } from '../../shared/clock.ts';
import { unique } from '../../shared/collections.ts';
import { EnvironmentError, InputError } from '../../shared/errors.ts';
import { packageFile } from '../../shared/package-files.ts';
import { printLines } from '../output/text.ts';
import type { Daemon } from '../settings.ts';
import type { SetupFile, SetupTarget } from './target.ts';

const LISTING_WAIT_MS = 30_000;

export const unitOf = (daemon: Daemon): string => `gpugate-${daemon}.service`;

/** Quoted as systemd reads it. */
export const unitWord = (text: string): string => JSON.stringify(text).replaceAll('%', '%%');

/** How this very gpugate is started: by a package's launcher, or by Node. */
export const ownCommand = (): string[] =>
  existsSync(packageFile('bin/gpugate'))
    ? [packageFile('bin/gpugate')]
    : [process.execPath, packageFile('dist/gpugate.js')];

/** ProtectHome and PrivateTmp, in the server's unit. */
export function assertServerSees(paths: readonly (string | undefined)[], remedy: string): void {
  const hidden = paths.find((path) => /^\/(root|home|run\/user|tmp|var\/tmp)(\/|$)/.test(path ?? ''));
  if (hidden) throw new InputError(`the server's sandbox hides ${hidden}: ${remedy}`);
}

/** A new, empty data directory would give the daemon a new identity, and lose all that it knows. */
export function assertDataMoved(target: SetupTarget, daemon: Daemon, from: string, to: string): void {
  const holdsData = (folder: string) =>
    existsSync(target.at(join(folder, daemon === 'server' ? 'gpugate.db' : 'agent.key')));
  if (holdsData(from) && !holdsData(to))
    throw new InputError(
      `the ${daemon}'s data is in ${from}: stop ${unitOf(daemon)}, move that folder to ${to}, and run this again`,
    );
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

export function assertSystemd(target: SetupTarget): void {
  if (target.isLive && !existsSync('/run/systemd/system'))
    throw new EnvironmentError('systemd is not running here; `--root /` writes the files, and runs nothing');
}

const outputOf = (program: string, ...args: string[]) =>
  (spawnSync(program, args, { encoding: 'utf8' }).stdout ?? '').trim();

/** Enables the daemon, restarts it only if a file changed, and waits until it says that it works. */
export async function startService(target: SetupTarget, daemon: Daemon, changed: boolean): Promise<void> {
  const unit = unitOf(daemon);
  const property = (name: string) => outputOf('systemctl', 'show', '--value', `--property=${name}`, unit);
  const since = `@${(Date.now() / 1000).toFixed(3)}`;
  const failure = (what: string) => {
    const said = outputOf(
      'journalctl',
      `--identifier=gpugate-${daemon}`,
      `--since=${since}`,
      '--lines=5',
      '--output=cat',
    );
    const lines = [
      what,
      ...said.split('\n').map((line) => line.replace(/^gpugate: /, '')),
      `see journalctl -u ${unit}`,
    ];
    return new (property('ExecMainStatus') === '2' ? InputError : EnvironmentError)(
      unique(lines).filter(Boolean).join('\n'),
    );
  };

  if (changed) target.run('systemctl', 'daemon-reload');
  target.run('systemctl', 'enable', unit);
  try {
    target.run('systemctl', changed ? 'restart' : 'start', unit);
  } catch {
    throw failure(`${unit} did not start`);
  }
  if (!target.isLive) return;
  const deadlineMs = systemClock.monotonicMs() + LISTING_WAIT_MS;
  while (property('StatusText').startsWith('Waiting') && property('ActiveState') === 'active') {
    if (systemClock.monotonicMs() > deadlineMs)
      throw failure('the server has not listed this node yet; the agent goes on trying');
    await sleep(systemClock, 250);
  }
  if (property('ActiveState') !== 'active') throw failure(`${unit} has stopped`);
  printLines([`${property('StatusText')}.`]);
}
