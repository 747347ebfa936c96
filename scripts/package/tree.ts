import { copyFileSync, cpSync, mkdirSync, readdirSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build, type Metafile, type Plugin } from 'esbuild';
import type { Daemon } from '../../cli/settings.ts';
import manifest from '../../package.json' with { type: 'json' };
import { unique } from '../../shared/collections.ts';
import { VERSION } from '../../shared/version.ts';
import { copyLibraries, licencesOf } from './libraries.ts';
import type { Target } from './target.ts';

/** These find native code or protos beside their own files, and so stay out of the bundle. */
const GRPC = ['@grpc/grpc-js', '@grpc/proto-loader', '@grpc/reflection', 'grpc-health-check'];
const UNBUNDLED = { agent: [...GRPC, 'koffi'], server: [...GRPC, 'koffi', 'better-sqlite3'] };
const AGENT_ENTRIES = ['gpugate.js', 'gpu-worker.js'];
const CHUNK = /-[A-Z0-9]{8}\.js$/;

const LAUNCHER = `#!/bin/sh
home=$(readlink -f "$0")
home=\${home%/*/*}
exec "$home/runtime/node" "$home/dist/gpugate.js" "$@"
`;

const withoutSqlite: Plugin = {
  name: 'without-sqlite',
  setup(bundler) {
    bundler.onResolve({ filter: /^better-sqlite3$/ }, ({ path }) => ({ path, namespace: 'absent' }));
    bundler.onLoad({ filter: /./, namespace: 'absent' }, () => ({
      contents: `console.error('gpugate: this command is in the gpugate-server package');
        module.exports = process.exit(2);`,
    }));
  },
};

/** Splitting does not keep the order of imports, and the certificate library breaks unless its polyfill comes first. */
const polyfillFirst: Plugin = {
  name: 'polyfill-first',
  setup: (bundler) =>
    bundler.onLoad({ filter: /tsyringe\/dist\/cjs\/index\.js$/ }, ({ path }) => ({
      contents: `require('reflect-metadata');${readFileSync(path, 'utf8')}`,
    })),
};

/** Writes dist/ again under `home`, with the libraries inside. */
export async function bundle(daemon: Daemon, home: string): Promise<Metafile> {
  const entries = readdirSync('dist').filter((file) => file.endsWith('.js') && !CHUNK.test(file));
  const { metafile } = await build({
    entryPoints: (daemon === 'agent' ? AGENT_ENTRIES : entries).map((file) => join('dist', file)),
    outdir: join(home, 'dist'),
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    target: 'node20',
    // The source stays in memory. Names stay too, for stack traces.
    minifyWhitespace: true,
    minifySyntax: true,
    lineLimit: 500,
    external: UNBUNDLED[daemon],
    plugins: [polyfillFirst, ...(daemon === 'agent' ? [withoutSqlite] : [])],
    banner: {
      js: "import{createRequire as __requireFrom}from'node:module';const require=__requireFrom(import.meta.url);",
    },
    metafile: true,
    logLevel: 'warning',
  });
  return metafile;
}

/** A folder that runs anywhere: our code, its libraries, and the target's Node. */
export async function writeTree(daemon: Daemon, target: Target, home: string): Promise<void> {
  const metafile = await bundle(daemon, home);
  const files = manifest.files.filter((each) => each !== 'dist' && (daemon === 'server' || each !== 'server/deploy'));
  for (const file of [...files, 'LICENSE', 'README.md']) cpSync(file, join(home, file), { recursive: true });
  writeFileSync(
    join(home, 'package.json'),
    `${JSON.stringify({ name: `gpugate-${daemon}`, version: VERSION, type: 'module' })}\n`,
  );
  const copied = copyLibraries(UNBUNDLED[daemon], target.libraries, home);
  const bundled = Object.keys(metafile.inputs).flatMap(
    (input) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input) ?? [],
  );
  writeFileSync(
    join(home, 'THIRD-PARTY-LICENSES'),
    licencesOf(unique([...copied, ...bundled].map((each) => realpathSync(each)))),
  );

  mkdirSync(join(home, 'runtime'));
  copyFileSync(target.node, join(home, 'runtime/node'));
  copyFileSync(target.nodeLicence, join(home, 'runtime/LICENSE'));
  mkdirSync(join(home, 'bin'));
  writeFileSync(join(home, 'bin/gpugate'), LAUNCHER, { mode: 0o755 });
}
