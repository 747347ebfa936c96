import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { sleep, systemClock } from '../../shared/clock.ts';
import { unique } from '../../shared/collections.ts';
import { EnvironmentError, InputError } from '../../shared/errors.ts';
import { printLines } from '../output/text.ts';
import type { Daemon } from '../settings.ts';
import { isAgentState } from '../systemd.ts';
import type { SetupTarget } from './target.ts';
import { unitOf } from './unit.ts';

const LISTING_WAIT_MS = 30_000;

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
  while (isAgentState('waiting', property('StatusText')) && property('ActiveState') === 'active') {
    if (systemClock.monotonicMs() > deadlineMs)
      throw failure('the server has not listed this node yet; the agent goes on trying');
    await sleep(systemClock, 250);
  }
  if (property('ActiveState') !== 'active') throw failure(`${unit} has stopped`);
  printLines([`${property('StatusText')}.`]);
}
