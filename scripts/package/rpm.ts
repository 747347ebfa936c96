import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import type { Daemon } from '../../cli/settings.ts';
import { required } from '../../shared/errors.ts';
import { VERSION } from '../../shared/version.ts';
import { compareVersions } from '../../shared/versions.ts';
import { DESCRIPTIONS, installSteps, newestSymbol } from './system-package.ts';

const ARCHITECTURES: Record<string, string> = { x64: 'x86_64', arm64: 'aarch64' };

/** Of Red Hat Enterprise Linux and its derivatives, the oldest first. */
const RELEASES = [
  { name: 'el8', glibc: '2.28', glibcxx: '3.4.25' },
  { name: 'el9', glibc: '2.34', glibcxx: '3.4.29' },
];

/** Named after the oldest release that can run all under `home`. Null if none can. */
export function writeRpm(
  daemon: Daemon,
  arch: string,
  home: string,
  work: string,
  output: string,
  gzipLevel: number,
): string | null {
  const name = `gpugate-${daemon}`;
  const [glibc, glibcxx] = [newestSymbol('GLIBC', home), newestSymbol('GLIBCXX', home)];
  const release = RELEASES.find(
    (each) => compareVersions(glibc, each.glibc) <= 0 && compareVersions(glibcxx, each.glibcxx) <= 0,
  );
  if (!release) return null;
  const architecture = required(ARCHITECTURES[arch], `RPM's name for ${arch}`);
  const unit = `/usr/lib/systemd/system/${name}.service`;
  const steps = installSteps(daemon);
  const [summary, description] = DESCRIPTIONS[daemon];
  // The argument of a scriptlet is how many versions will be left.
  const spec = `Name: ${name}
Version: ${VERSION.replaceAll('-', '~')}
Release: 1.${release.name}
Summary: ${summary}
License: MIT
AutoReqProv: no
Requires: glibc >= ${glibc}, libstdc++.so.6(GLIBCXX_${glibcxx})(64bit), libgcc
Requires(post): /usr/sbin/update-alternatives
Requires(preun): /usr/sbin/update-alternatives
${daemon === 'agent' ? 'Suggests: iperf3, iproute, iputils, perftest, libibverbs-utils, curl' : ''}
%description
${description}
%post
${steps.installed}
[ "$1" -gt 1 ] || ${steps.hint}
%preun
[ "$1" -eq 0 ] || exit 0
${steps.leaving}
%postun
${steps.gone}
%files
%defattr(-,root,root,-)
/opt/${name}
${unit}
`;
  const root = join(work, 'root');
  mkdirSync(join(root, 'opt'), { recursive: true });
  execFileSync('cp', ['-al', home, join(root, 'opt')]);
  cpSync(`${daemon}/deploy/${name}.service`, join(root, unit));
  writeFileSync(join(work, 'spec'), spec);
  const file = `${name}-${VERSION}-1.${release.name}.${architecture}.rpm`;
  const macros = {
    _topdir: work,
    _rpmdir: resolve(output),
    _build_name_fmt: file,
    _binary_payload: `w${gzipLevel}.gzdio`,
    // Both packages hold the same Node, and would claim the same link.
    _build_id_links: 'none',
  };
  const defines = Object.entries(macros).flatMap(([macro, value]) => ['--define', `${macro} ${value}`]);
  execFileSync(
    'rpmbuild',
    ['--quiet', '-bb', `--target=${architecture}-linux`, `--buildroot=${root}`, ...defines, join(work, 'spec')],
    {
      stdio: ['ignore', 'ignore', 2],
    },
  );
  return file;
}
