import { join } from 'node:path';
import { chromium } from 'playwright-core';

/** Debian's Chromium, allowed to reach only the given server. Whatever a page gets wrong is added to `complaints`. */
export async function openBrowserOn(url: string) {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? '/usr/bin/chromium' });
  const complaints: string[] = [];

  async function newPage(options = {}) {
    const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, baseURL: url, ...options });
    context.setDefaultTimeout(120_000);
    await context.route(
      (target) => target.origin !== url && target.protocol !== 'file:',
      (route) => {
        complaints.push(`it asked for ${route.request().url()}`);
        return route.abort();
      },
    );
    const page = await context.newPage();
    page.on('pageerror', (error) => complaints.push(error.message));
    page.on('console', (message) => /Content.Security.Policy/.test(message.text()) && complaints.push(message.text()));
    return page;
  }

  async function signedIn(token: string, options = {}) {
    const page = await newPage(options);
    await page.goto('/ui');
    await page.getByLabel('Token').fill(token);
    await page.keyboard.press('Enter');
    await page.waitForURL('/ui');
    return page;
  }
  return { newPage, signedIn, complaints, close: () => browser.close() };
}

/** For a person to look at: a picture of each page, and a PDF of each report. */
export async function saveScreenshots(page, folder: string | undefined, paths: Record<string, string>): Promise<void> {
  for (const [name, path] of Object.entries(paths)) {
    await page.goto(path);
    if (!folder) continue;
    await page.screenshot({ path: join(folder, `${name}.png`), fullPage: true });
    if (path.includes('/report')) await page.pdf({ path: join(folder, `${name}.pdf`), format: 'A4' });
  }
}
