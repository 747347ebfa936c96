// Lets `npm test`, `npm start` and `npm run demo` work alone on a fresh clone.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';

if (existsSync('node_modules/.package-lock.json')) {
  await import('./build.mjs');
} else {
  console.error('Installing dependencies. Compiling SQLite can take two minutes.');
  // npm's output goes to standard error, so that a caller's --json stays clean. `npm ci` builds as well.
  execFileSync('npm', ['ci', '--include=dev'], { stdio: ['ignore', 2, 2] });
}
