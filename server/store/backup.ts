import { createPrivateKey, X509Certificate } from 'node:crypto';
import {
  chmodSync,
  chownSync,
  copyFileSync,
  createWriteStream,
  existsSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { create, extract } from 'tar';
import { openDataDir } from '../../shared/data-dir.ts';
import { codeOf, EnvironmentError, InputError, messageOf } from '../../shared/errors.ts';
import { checkDatabase, copyDatabase } from './snapshot.ts';

const DATABASE = 'gpugate.db';
const KEYS = ['ca.key', 'ca.pem'];
const ADMIN_TOKEN = 'admin.token';

/** Lends the work a private folder, on the file system where its result belongs. */
async function withDraftFolder<T>(parent: string, work: (folder: string) => Promise<T>): Promise<T> {
  const folder = mkdtempSync(join(parent, '.gpugate-draft-'));
  try {
    return await work(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

async function checkContents(folder: string) {
  const absent = [...KEYS, DATABASE].filter((name) => !existsSync(join(folder, name)));
  if (absent.length > 0) throw new Error(`it holds no ${absent.join(' or ')}`);
  const ca = new X509Certificate(readFileSync(join(folder, 'ca.pem')));
  if (!ca.checkPrivateKey(createPrivateKey(readFileSync(join(folder, 'ca.key')))))
    throw new Error('its ca.key is not the key of its ca.pem');
  return checkDatabase(join(folder, DATABASE));
}

/** A tar.gz of all that a server needs, taken whether or not one is running. It appears whole or not at all. */
export async function backUp(dataDir: string, file: string) {
  try {
    statSync(join(dataDir, DATABASE));
  } catch (error) {
    throw new InputError(
      `cannot read ${join(dataDir, DATABASE)}: ${codeOf(error) === 'ENOENT' ? "it is not a server's data directory" : codeOf(error)}`,
    );
  }
  if (statSync(file, { throwIfNoEntry: false })?.isFile() === false)
    throw new InputError(`${file} is not a plain file`);
  if (existsSync(file) && realpathSync(dirname(file)) === realpathSync(dataDir) && !/\.(tgz|gz)$/.test(file))
    throw new InputError(`${file} is one of the server's own files`);

  return withDraftFolder(dirname(file), async (draft) => {
    const names = [...KEYS, ADMIN_TOKEN].filter((name) => existsSync(join(dataDir, name)));
    for (const name of names) copyFileSync(join(dataDir, name), join(draft, name));
    await copyDatabase(join(dataDir, DATABASE), join(draft, DATABASE));
    const contents = await checkContents(draft);
    const archive = join(draft, 'archive');
    await pipeline(
      create({ cwd: draft, gzip: true, portable: true }, [...names, DATABASE]),
      createWriteStream(archive, { mode: 0o600, flush: true }),
    );
    renameSync(archive, file);
    return contents;
  }).catch((error: unknown) => {
    const cause = existsSync(dirname(file)) ? messageOf(error) : `there is no folder ${dirname(file)}`;
    throw new EnvironmentError(`cannot back ${dataDir} up to ${file}: ${cause}`);
  });
}

/** Into a folder that holds no server's data, and only once the whole backup has been checked. */
export async function restore(file: string, dataDir: string) {
  if (!existsSync(file)) throw new InputError(`cannot restore ${file}: there is no such file`);
  const { path } = openDataDir(dataDir);
  const inTheWay = [DATABASE, `${DATABASE}-wal`, ...KEYS].filter((name) => existsSync(path(name)));
  if (inTheWay.length > 0)
    throw new InputError(
      `${dataDir} already holds ${inTheWay.join(', ')}: stop the server, and move that folder aside first`,
    );

  // ca.pem comes first: a server refuses to start on it alone, so a restore that is cut short is noticed.
  const names = ['ca.pem', DATABASE, ADMIN_TOKEN, 'ca.key'];
  return withDraftFolder(dataDir, async (draft) => {
    const filter = (name: string, entry: object) => names.includes(name) && 'type' in entry && entry.type === 'File';
    await extract({ file, cwd: draft, strict: true, preserveOwner: false, filter });
    const contents = await checkContents(draft);
    // Root may be restoring for the service's user.
    const { uid, gid } = statSync(dataDir);
    for (const name of names.filter((each) => existsSync(join(draft, each)))) {
      chmodSync(join(draft, name), name === 'ca.pem' ? 0o644 : 0o600);
      if (process.getuid?.() === 0) chownSync(join(draft, name), uid, gid);
      renameSync(join(draft, name), path(name));
    }
    return contents;
  }).catch((error: unknown) => {
    throw new (codeOf(error) === 'ENOSPC' ? EnvironmentError : InputError)(
      `cannot restore ${file}: ${messageOf(error)}`,
    );
  });
}
