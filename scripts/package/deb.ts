import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Daemon } from '../../cli/settings.ts';
import { required } from '../../shared/errors.ts';
import { sum } from '../../shared/stats.ts';
import { KiB } from '../../shared/units.ts';
import { VERSION } from '../../shared/version.ts';
import { DESCRIPTIONS, filesUnder, installSteps, newestSymbol } from './system-package.ts';

const ARCHITECTURES: Record<string, string> = { x64: 'amd64', arm64: 'arm64' };

function maintainerScripts(daemon: Daemon): Record<string, string> {
  const { installed, hint, leaving, gone } = installSteps(daemon);
  return {
    postinst: `[ "$1" = configure ] || exit 0\n${installed}\n[ -n "$2" ] || ${hint}`,
    prerm: `[ "$1" = remove ] || exit 0\n${leaving}`,
    // Keys and evidence cannot be made again, so not even a purge takes them.
    postrm: `if [ "$1" = purge ]; then rm -f /etc/gpugate/${daemon}.yaml${daemon === 'agent' ? ' /etc/gpugate/join.token' : ''}; fi\n${gone}`,
  };
}

/** `root` already holds the package's folder under opt/. Returns the file's name. */
export function writeDeb(daemon: Daemon, arch: string, root: string, output: string, gzipLevel: number): string {
  const name = `gpugate-${daemon}`;
  const architecture = required(ARCHITECTURES[arch], `Debian's name for ${arch}`);
  cpSync(`${daemon}/deploy/${name}.service`, join(root, `lib/systemd/system/${name}.service`));
  const control = {
    Package: name,
    Version: VERSION,
    Architecture: architecture,
    Maintainer: 'gpugate',
    'Installed-Size': Math.ceil(sum(filesUnder(root).map((file) => statSync(file).size)) / KiB),
    Depends: `libc6 (>= ${newestSymbol('GLIBC', root)}), libstdc++6, libgcc-s1`,
    Suggests: daemon === 'agent' ? 'iperf3, iproute2, iputils-ping, perftest, ibverbs-utils, curl' : 'slurm-client',
    Section: 'admin',
    Priority: 'optional',
    Description: DESCRIPTIONS[daemon].join('\n '),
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
