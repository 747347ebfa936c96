// npm runs this after `npm ci`, before `npm pack`, and to install from a git URL.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';

// A global install from a git URL gets here without the tools of the build.
if (!existsSync('node_modules/esbuild')) {
  const install = 'install --global=false --prefix=. --include=dev --ignore-scripts --no-audit --no-fund';
  execFileSync('npm', install.split(' '), { stdio: ['ignore', 2, 2] });
}
await import('./build.mjs');
