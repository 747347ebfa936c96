import { closeSync, openSync, readSync } from 'node:fs';
import { codeOf, InputError, messageOf } from '../shared/errors.ts';
import { decodeText } from '../shared/formats/clean.ts';
import { NOT_UNICODE } from '../shared/text.ts';
import { formatSize, KiB, MiB } from '../shared/units.ts';
import { type Source, yamlSource } from '../shared/yaml-file.ts';

const READ_CAUSES: Record<string, string> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a folder',
  EACCES: 'permission denied',
};

export const unreadable = (file: string, error: unknown): InputError =>
  new InputError(`cannot read ${file}: ${READ_CAUSES[codeOf(error) ?? ''] ?? messageOf(error)}`);

/** A file that a user named, in whichever encoding they saved it. It may be a pipe. */
export function readUserText(file: string, maxBytes = MiB): string {
  let bytes: Buffer;
  try {
    bytes = readUpTo(file, maxBytes);
  } catch (error) {
    throw unreadable(file, error);
  }
  const text = decodeText(bytes);
  if (text === null) throw new InputError(`cannot read ${file}: ${NOT_UNICODE}. Or else it is not text`);
  return text;
}

export function readUpTo(file: string, maxBytes: number): Buffer {
  const descriptor = openSync(file, 'r');
  try {
    const chunks: Buffer[] = [];
    for (let totalBytes = 0; totalBytes <= maxBytes; ) {
      const chunk = Buffer.allocUnsafe(256 * KiB);
      const count = readSync(descriptor, chunk);
      if (count === 0) return Buffer.concat(chunks);
      chunks.push(chunk.subarray(0, count));
      totalBytes += count;
    }
    throw new Error(`it is over ${formatSize(maxBytes)}`);
  } finally {
    closeSync(descriptor);
  }
}

export const readYamlSource = (file: string): Source => yamlSource(readUserText(file), file);
