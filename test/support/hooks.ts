import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { writeTool } from './host-root.ts';

/** Installs the Slurm hooks in a folder, as a site would. Programs in its `bin` come first on their PATH. */
export function installHooks(dir: string, token: string, settings: Record<string, string>) {
  cpSync('agent/deploy/slurm', dir, { recursive: true });
  writeFileSync(join(dir, 'token'), `${token}\n`, { mode: 0o600 });
  writeTool(join(dir, 'bin'), 'logger', 'exit 0');
  function configure(changes = {}) {
    const all = { PATH: `${dir}/bin:${process.env.PATH}`, ...settings, ...changes };
    writeFileSync(
      join(dir, 'settings'),
      Object.entries(all)
        .map(([name, value]) => `${name}='${value}'\n`)
        .join(''),
    );
  }
  configure();
  return {
    configure,
    prolog: join(dir, 'prolog.sh'),
    healthCheck: join(dir, 'health-check.sh'),
  };
}
