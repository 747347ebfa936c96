import { spawn } from 'node:child_process';

/** Only for a person at a desktop. BROWSER names another program, or `none`. A failure is no loss, since the link is printed. */
export function openBrowser(url: string): void {
  const { BROWSER, DISPLAY, WAYLAND_DISPLAY, SSH_CONNECTION } = process.env;
  const usual = SSH_CONNECTION
    ? undefined
    : process.platform === 'darwin'
      ? 'open'
      : (DISPLAY || WAYLAND_DISPLAY) && 'xdg-open';
  const program = BROWSER || usual;
  if (!process.stdout.isTTY || !program || program === 'none') return;
  spawn(program, [url], { stdio: 'ignore', detached: true })
    .on('error', () => {})
    .unref();
}
