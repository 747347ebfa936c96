import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Daemon } from '../../cli/settings.ts';
import { required } from '../../shared/errors.ts';
import { compareVersions } from '../../shared/versions.ts';

// What the .deb and the RPM share.

export const DESCRIPTIONS = {
  agent: ['GPU cluster acceptance: the agent for each node', 'Probes a node, and runs its part of each benchmark.'],
  server: [
    'GPU cluster acceptance: the server and command',
    'Coordinates runs, keeps the evidence, and gives a verdict for each node.',
  ],
};

/** Both packages hold the command, and a head node may have both. The server's has every subcommand, so it wins. */
const PRIORITIES = { agent: 10, server: 20 };

export function installSteps(daemon: Daemon) {
  const command = `/opt/gpugate-${daemon}/bin/gpugate`;
  const unit = `gpugate-${daemon}.service`;
  const ifBooted = (line: string) => `if [ -d /run/systemd/system ]; then ${line}; fi`;
  return {
    installed: `update-alternatives --install /usr/bin/gpugate gpugate ${command} ${PRIORITIES[daemon]} >/dev/null
${ifBooted(`systemctl daemon-reload; systemctl try-restart ${unit} || true`)}`,
    hint: `echo 'Next: gpugate setup ${daemon}'`,
    leaving: `${ifBooted(`systemctl disable --now --quiet ${unit}`)}
update-alternatives --remove gpugate ${command} >/dev/null`,
    gone: ifBooted('systemctl daemon-reload'),
  };
}

export const filesUnder = (folder: string): string[] =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));

/** The newest version of a library's symbols that any binary asks for, which follows the machine that built them. */
export function newestSymbol(library: 'GLIBC' | 'GLIBCXX', folder: string): string {
  const pattern = new RegExp(String.raw`(?<=\0${library}_)[\d.]+(?=\0)`, 'g');
  const versions = filesUnder(folder)
    .filter((file) => /[./]node$/.test(file))
    .flatMap((file) => readFileSync(file, 'latin1').match(pattern) ?? []);
  return required(versions.sort(compareVersions).at(-1), `the version of ${library}`);
}
