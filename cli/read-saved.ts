import { dirname } from 'node:path';
import { groupsOf } from '../shared/collections.ts';
import { codeOf } from '../shared/errors.ts';
import { createLineDecoder, SAMPLE_BYTES } from '../shared/formats/clean.ts';
import { evidenceOfFlight, flightRecordIn } from '../shared/formats/flight-recorder.ts';
import { areOneJob, joinEvidence } from '../shared/formats/job-suspects.ts';
import { isPickle, parsePickle } from '../shared/formats/pickle.ts';
import { createSavedReader, FORMAT_NAMES, type Saved } from '../shared/formats/saved.ts';
import { NOT_UNICODE, oneLine } from '../shared/text.ts';
import { formatSize, MiB } from '../shared/units.ts';
import { CLEAR_LINE } from './output/progress.ts';
import { visitSaved } from './saved-files.ts';
import { unreadable } from './user-files.ts';

const MAX_PICKLE_BYTES = 64 * MiB;
/** A line for each, where standard error is no terminal. */
const PROGRESS_BYTES = { terminal: 16 * MiB, other: 256 * MiB };

export interface SavedFile {
  file: string;
  /** What the user named: the file itself, or its folder or archive. */
  path: string;
  saved?: Saved;
  error?: string;
}

const isOurBug = (error: unknown) => (error instanceof TypeError || error instanceof RangeError) && !codeOf(error);

/** Reads all that the paths hold. One bad file does not keep the others from being read. */
export async function readSavedFiles(paths: readonly string[]): Promise<SavedFile[]> {
  const files: SavedFile[] = [];
  const progress = createProgress();
  const bugs: unknown[] = [];
  for (const path of paths) {
    const refuse = (file: string, error: unknown) =>
      void files.push({ file, path, error: unreadable(file, error).message });
    const before = files.length;
    try {
      await visitSaved(path, (file, chunks) =>
        readFile(file, chunks, progress.add).then(
          (saved) => void files.push({ file, path, saved }),
          (error: unknown) => (isOurBug(error) ? void bugs.push(error) : refuse(file, error)),
        ),
      );
      if (files.length === before) throw new Error('it holds no file');
    } catch (error) {
      refuse(path, error);
    }
  }
  progress.end();
  if (bugs.length > 0) throw bugs[0];
  joinJobs(files.flatMap(({ file, saved }) => (saved?.job ? { file, saved } : [])));
  return files;
}

async function readFile(file: string, chunks: AsyncIterable<Buffer>, onRead: (file: string, bytes: number) => void) {
  const reader = createSavedReader(file);
  let held: Buffer[] = [];
  let heldBytes = 0;
  let decode: ReturnType<typeof createLineDecoder> = null;

  function readHeld(isLast = false): void {
    decode ??= createLineDecoder(Buffer.concat(held));
    if (!decode) throw new Error(`${NOT_UNICODE}. Or else it is not text`);
    for (const chunk of isLast ? [...held, undefined] : held) for (const line of decode(chunk)) reader.add(line);
    held = [];
  }
  const isDump = () => !decode && isPickle(Buffer.concat(held.slice(0, 2), 2));

  for await (const chunk of chunks) {
    onRead(file, chunk.length);
    held.push(chunk);
    heldBytes += chunk.length;
    // A pipe may begin with too little to tell its encoding by.
    if (!isDump() && heldBytes >= SAMPLE_BYTES) readHeld();
    else if (heldBytes > MAX_PICKLE_BYTES) throw new Error(`it is a pickle of over ${formatSize(MAX_PICKLE_BYTES)}`);
  }
  if (isDump()) return readDump(file, Buffer.concat(held));
  readHeld(true);
  if (reader.isEmpty()) throw new Error('it is empty');
  const saved = reader.end();
  if (!saved) throw new Error(`it is damaged, or is none of ${FORMAT_NAMES.join(', ')}`);
  return saved;
}

function readDump(file: string, bytes: Buffer): Saved {
  const record = flightRecordIn(parsePickle(bytes));
  if (!record) throw new Error("it is a pickle, but no dump of PyTorch's flight recorder");
  return {
    format: 'flight-recorder',
    summary: record,
    lines: { total: 0, understood: 0 },
    parts: [],
    ncclLog: null,
    job: evidenceOfFlight(record, file),
    isJobLog: false,
    report: null,
  };
}

/** A job may write a file for each rank or host. Those whose names differ only in numbers are judged together. */
function joinJobs(files: { file: string; saved: Saved }[]): void {
  const jobsOf = (some: typeof files) => some.flatMap(({ saved }) => saved.job ?? []);
  for (const own of groupsOf(files, ({ file }) => file.replace(/\d+/g, ''))) {
    if (own.length === 1 || !areOneJob(jobsOf(own))) continue;
    const joined = joinEvidence(jobsOf(own));
    for (const { saved } of own) saved.job = joined;
  }
  // A dump knows no hosts, and the one log beside it does.
  for (const beside of groupsOf(files, ({ file }) => dirname(file))) {
    const jobs = [...new Set(jobsOf(beside))];
    const [log, other] = jobs.filter(({ places }) => places.size > 0);
    for (const job of jobs) if (log && !other && job.rankCount === log.rankCount) job.places = log.places;
  }
}

function createProgress() {
  const { stderr } = process;
  const stepBytes = stderr.isTTY ? PROGRESS_BYTES.terminal : PROGRESS_BYTES.other;
  let totalBytes = 0;
  return {
    add(file: string, bytes: number): void {
      totalBytes += bytes;
      if (totalBytes % stepBytes >= bytes) return;
      const line = `read ${Math.round(totalBytes / MiB)} MiB, now in ${oneLine(file, 50)}`;
      stderr.write(stderr.isTTY ? `${CLEAR_LINE}${line}` : `${line}\n`);
    },
    end: () => void (stderr.isTTY && totalBytes >= stepBytes && stderr.write(CLEAR_LINE)),
  };
}
