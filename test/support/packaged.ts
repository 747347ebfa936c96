// Tests start many commands and report threads. With the libraries inside, as in the server's package, each starts in half
// the time. So vitest.config.ts has `setup` build that, and puts this file in the place of shared/package-files.ts.
import { mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import manifest from '../../package.json' with { type: 'json' };

export const packageFile = (path: string) => resolve('build/packaged', path);

export async function setup() {
  const { bundle } = await import('../../scripts/package/tree.ts');
  rmSync(packageFile(''), { recursive: true, force: true });
  await bundle('server', packageFile(''));
  for (const file of manifest.files.filter((each) => each !== 'dist')) {
    mkdirSync(dirname(packageFile(file)), { recursive: true });
    symlinkSync(resolve(file), packageFile(file));
  }
}
