import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Daemon } from '../../cli/settings.ts';
import { required } from '../../shared/errors.ts';
import { sum } from '../../shared/stats.ts';
import { KiB } from '../../shared/units.ts';
import { VERSION } from '../../shared/version.ts';
import { compareVersions } from '../../shared/versions.ts';

const ARCHITECTURES: Record<string, string> = { x64: 'amd64', arm64: 'arm64' };

const DESCRIPTIONS = {
  agent: 'GPU cluster acceptance: the agent for each node\n Probes a node, and runs its part of each benchmark.',
  server:
    'GPU cluster acceptance: the server and command\n Coordinates runs, keeps the evidence, and gives a verdict for each node.',
};

/** Both packages hold the command, and a head node may have both. The server's has every subcommand, so it wins. */
const PRIORITIES = { agent: 10, server: 20 };

function maintainerScripts(daemon: Daemon): Record<string, string> {
  const command = `/opt/gpugate-${daemon}/bin/gpugate`;
  const unit = `gpugate-${daemon}.service`;
  const ifBooted = (line: string) => `if [ -d /run/systemd/system ]; then ${line}; fi`;
  return {
    postinst: `[ "$1" = configure ] || exit 0
update-alternatives --quiet --install /usr/bin/gpugate gpugate ${command} ${PRIORITIES[daemon]}
${ifBooted(`systemctl daemon-reload; systemctl try-restart ${unit} || true`)}
[ -n "$2" ] || echo 'Next: gpugate setup ${daemon}'`,
    prerm: `[ "$1" = remove ] || exit 0
${ifBooted(`systemctl disable --now --quiet ${unit}`)}
update-alternatives --quiet --remove gpugate ${command}`,
    // Keys and evidence cannot be made again, so not even a purge takes them.
    postrm: `if [ "$1" = purge ]; then rm -f /etc/gpugate/${daemon}.yaml${daemon === 'agent' ? ' /etc/gpugate/join.token' : ''}; fi
${ifBooted('systemctl daemon-reload')}`,
  };
}

/** The newest symbol version that any binary asks for, which follows the machine that built them. */
function oldestGlibc(files: readonly string[]): string {
  const versions = files
    .filter((file) => /[./]node$/.test(file))
    .flatMap((file) => readFileSync(file, 'latin1').match(/(?<=\0GLIBC_)\d+\.\d+(?=\0)/g) ?? []);
  return required(versions.sort(compareVersions).at(-1), "glibc's version");
}

/** `root` already holds the package's folder under opt/. Returns the file's name. */
export function writeDeb(daemon: Daemon, arch: string, root: string, output: string, gzipLevel: number): string {
  const name = `gpugate-${daemon}`;
  const architecture = required(ARCHITECTURES[arch], `Debian's name for ${arch}`);
  cpSync(`${daemon}/deploy/${name}.service`, join(root, `lib/systemd/system/${name}.service`));
  const files = readdirSync(root, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));
  const control = {
    Package: name,
    Version: VERSION,
    Architecture: architecture,
    Maintainer: 'gpugate',
    'Installed-Size': Math.ceil(sum(files.map((file) => statSync(file).size)) / KiB),
    Depends: `libc6 (>= ${oldestGlibc(files)}), libstdc++6, libgcc-s1`,
    Suggests: daemon === 'agent' ? 'iperf3, iproute2, iputils-ping, perftest, ibverbs-utils, curl' : 'slurm-client',
    Section: 'admin',
    Priority: 'optional',
    Description: DESCRIPTIONS[daemon],
  };
  mkdirSync(join(root, 'DEBIAN'));
  writeFileSync(
    join(root, 'DEBIAN/control'),
    Object.entries(control)
      .map(([key, value]) => `${key}: ${value}\n`)
      .join(''),
  );
  for (const [script, body] of Object.entries(maintainerScripts(daemon)))
    writeFileSync(join(root, 'DEBIAN', script), `#!/bin/sh\nset -e\n${body}\n`, { mode: 0o755 });
  const file = `${name}_${VERSION}_${architecture}.deb`;
  const flags = ['--root-owner-group', '-Zgzip', `-z${gzipLevel}`];
  execFileSync('dpkg-deb', [...flags, '--build', root, join(output, file)], { stdio: ['ignore', 'ignore', 2] });
  return file;
}
