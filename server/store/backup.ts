import { createPrivateKey, X509Certificate } from 'node:crypto';
import {
  appendFileSync,
  chmodSync,
  chownSync,
  createWriteStream,
  existsSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
} from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { create, extract } from 'tar';
import { openDataDir } from '../../shared/data-dir.ts';
import { codeOf, EnvironmentError, InputError, messageOf } from '../../shared/errors.ts';
import { KiB } from '../../shared/units.ts';
import { assertNotHalfRestored, draftsIn, isAbandoned, removeDraft, withDraft } from './drafts.ts';
import { checkDatabase, copyDatabase } from './snapshot.ts';

const DATABASE = 'gpugate.db';
const KEYS = ['ca.key', 'ca.pem'];
const ADMIN_TOKEN = 'admin.token';

/** Far more than the keys and the token take up at the end of an archive. */
const SECRET_TAIL_BYTES = 32 * KiB;

async function checkContents(folder: string, databaseFolder = folder) {
  const absent = [...KEYS, DATABASE].filter((name) => !existsSync(join(folder, name)));
  if (absent.length > 0) throw new Error(`it holds no ${absent.join(' or ')}`);
  const ca = new X509Certificate(readFileSync(join(folder, 'ca.pem')));
  if (!ca.checkPrivateKey(createPrivateKey(readFileSync(join(folder, 'ca.key')))))
    throw new Error('its ca.key is not the key of its ca.pem');
  return checkDatabase(join(databaseFolder, DATABASE));
}

/** Keeps the archive's end in memory until the rest is on the disk, so that a draft which is left behind holds no key. */
async function writeSecretsLast(archive: AsyncIterable<Buffer>, draft: string, file: string): Promise<void> {
  let tail = Buffer.alloc(0);
  async function* allButTail() {
    for await (const chunk of archive) {
      const held = Buffer.concat([tail, chunk]);
      tail = held.subarray(-SECRET_TAIL_BYTES);
      yield held.subarray(0, -SECRET_TAIL_BYTES);
    }
  }
  await pipeline(allButTail, createWriteStream(draft, { mode: 0o600, flush: true }));
  appendFileSync(draft, tail, { flush: true });
  renameSync(draft, file);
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

  assertNotHalfRestored(dataDir);

  return withDraft(dirname(file), 'backup', async (draft) => {
    for (const old of draftsIn(dirname(file), 'backup').filter(isAbandoned)) removeDraft(old);
    const names = [...KEYS, ADMIN_TOKEN].filter((name) => existsSync(join(dataDir, name)));
    await copyDatabase(join(dataDir, DATABASE), join(draft, DATABASE));
    const contents = await checkContents(dataDir, draft);
    // The keys are read from where they are, and never copied.
    const paths = [join(draft, DATABASE), ...names.map((name) => join(dataDir, name))].map((each) => resolve(each));
    const onWriteEntry = (entry: { path: string }) => {
      entry.path = basename(entry.path);
    };
    const archive = create({ cwd: '/', gzip: true, portable: true, follow: true, onWriteEntry }, paths);
    await writeSecretsLast(archive, join(draft, 'archive'), file);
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
  const names = ['ca.pem', DATABASE, ADMIN_TOKEN, 'ca.key'];
  const earlier = draftsIn(dataDir, 'restore');
  if (!earlier.every(isAbandoned))
    throw new InputError(`another restore into ${dataDir} is under way, or was begun by another user`);
  // What a restore that was cut short had moved in is replaced, unless a server has run on it since.
  const isLeftOver = earlier.length > 0 && !existsSync(path('grpc-client.pem'));
  const inTheWay = [DATABASE, `${DATABASE}-wal`, ...KEYS].filter((name) => existsSync(path(name)));
  if (inTheWay.length > 0 && !isLeftOver)
    throw new InputError(
      `${dataDir} already holds ${inTheWay.join(', ')}: stop the server, and move that folder aside first`,
    );

  return withDraft(dataDir, 'restore', async (draft) => {
    const filter = (name: string, entry: object) => names.includes(name) && 'type' in entry && entry.type === 'File';
    await extract({ file, cwd: draft, strict: true, preserveOwner: false, filter });
    const contents = await checkContents(draft);
    const present = names.filter((each) => existsSync(join(draft, each)));
    // Root may be restoring for the service's user.
    const { uid, gid } = statSync(dataDir);
    for (const name of present) {
      chmodSync(join(draft, name), name === 'ca.pem' ? 0o644 : 0o600);
      // On the disk before it has its name, in case the power goes.
      appendFileSync(join(draft, name), '', { flush: true });
      if (process.getuid?.() === 0) chownSync(join(draft, name), uid, gid);
    }
    for (const name of [...inTheWay, ADMIN_TOKEN]) rmSync(path(name), { force: true });
    for (const name of present) renameSync(join(draft, name), path(name));
    for (const old of earlier) removeDraft(old);
    return contents;
  }).catch((error: unknown) => {
    throw new (codeOf(error) === 'ENOSPC' ? EnvironmentError : InputError)(
      `cannot restore ${file}: ${messageOf(error)}`,
    );
  });
}
