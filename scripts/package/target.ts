import { execFileSync, spawnSync } from 'node:child_process';
import { copyFileSync, existsSync, mkdirSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import manifest from '../../package.json' with { type: 'json' };
import { fitsVersion } from '../../shared/versions.ts';

/** What a package holds that depends on the CPU. */
export interface Target {
  arch: string;
  node: string;
  nodeLicence: string;
  /** The folder whose node_modules suits that Node. */
  libraries: string;
}

const SYSTEM_LIBRARY = /^(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so|.*ld-linux)/;
const CROSS_TOOLS = { CC: 'aarch64-linux-gnu-gcc', CXX: 'aarch64-linux-gnu-g++', AR: 'aarch64-linux-gnu-ar' };

function runtimeOf(node: string, needed: readonly string[]): Pick<Target, 'node' | 'nodeLicence'> {
  const extra = needed.map((name) => name.trim()).filter((name) => !SYSTEM_LIBRARY.test(name));
  if (extra.length > 0)
    throw new Error(`${node} needs ${extra.join(', ')}: package with a Node from nodejs.org, which stands alone`);
  const prefix = dirname(dirname(node));
  const nodeLicence = ['LICENSE', 'share/doc/nodejs/LICENSE'].map((file) => join(prefix, file)).find(existsSync);
  if (!nodeLicence) throw new Error(`Node's LICENSE, which must travel with it, is not under ${prefix}`);
  return { node, nodeLicence };
}

/** The Node that is running this, and the checkout's own libraries. */
export function nativeTarget(): Target {
  const needed = execFileSync('ldd', [process.execPath], { encoding: 'utf8' }).match(/^\s*\S+(?= =>)/gm) ?? [];
  return { arch: process.arch, ...runtimeOf(process.execPath, needed), libraries: '.' };
}

/** `release` is an unpacked Node for arm64, which is never run. Its libraries are installed in `libraries`. */
export function arm64Target(release: string, libraries: string, withSqlite: boolean): Target {
  const [node, versionHeader] = [resolve(release, 'bin/node'), resolve(release, 'include/node/node_version.h')];
  const absent = [node, versionHeader].find((file) => !existsSync(file));
  if (absent) throw new Error(`there is no ${absent}: --node takes the folder of an unpacked release of Node`);
  const env = { ...process.env, LC_ALL: 'C' };
  const elf = spawnSync('readelf', ['--file-header', '--dynamic', node], { encoding: 'utf8', env });
  if (elf.error) throw new Error('readelf was not found: install binutils');
  if (!/Machine:\s+AArch64/.test(elf.stdout)) throw new Error(`${node} is not a Linux program for arm64`);
  const runtime = runtimeOf(node, elf.stdout.match(/(?<=\(NEEDED\).*\[)[^\]]+/g) ?? []);
  const header = readFileSync(versionHeader, 'utf8');
  const version = header.match(/(?<=#define NODE_(MAJOR|MINOR|PATCH)_VERSION )\d+/g)?.join('.') ?? 'unknown';
  if (!fitsVersion(version, manifest.engines.node))
    throw new Error(`${node} is version ${version}, and gpugate needs ${manifest.engines.node}`);
  if (withSqlite && spawnSync(CROSS_TOOLS.CXX, ['--version']).error)
    throw new Error(
      `the server's SQLite needs ${CROSS_TOOLS.CXX}: install g++-aarch64-linux-gnu, or pass --only agent`,
    );

  mkdirSync(libraries);
  for (const file of ['package.json', 'package-lock.json']) copyFileSync(file, join(libraries, file));
  // Install scripts would build for this machine.
  const flags = ['--omit=dev', '--ignore-scripts', '--os=linux', '--cpu=arm64', '--prefer-offline', '--no-audit'];
  execFileSync('npm', ['ci', ...flags], { cwd: libraries, stdio: ['ignore', 'ignore', 2] });
  // npm passes over an optional package that it cannot fetch.
  if (!existsSync(join(libraries, 'node_modules/@koromix/koffi-linux-arm64')))
    throw new Error("npm did not install koffi's module for arm64, @koromix/koffi-linux-arm64");
  if (withSqlite) compileSqlite(resolve(release), libraries);
  return { arch: 'arm64', ...runtime, libraries };
}

function compileSqlite(release: string, libraries: string): void {
  console.error('Compiling SQLite for arm64, which takes several minutes.');
  execFileSync('npm', ['run', 'build-release'], {
    cwd: join(libraries, 'node_modules/better-sqlite3'),
    // As variables, since node-gyp lets npm's settings, which may name this machine's headers, override its flags.
    env: { ...process.env, ...CROSS_TOOLS, npm_config_arch: 'arm64', npm_config_nodedir: release },
    stdio: 'pipe',
  });
}
