import { fileURLToPath } from 'node:url';

/** A file that ships in the package. This module is one folder deep both as source and when bundled into dist/. */
export const packageFile = (path: string): string => fileURLToPath(new URL(`../${path}`, import.meta.url));
