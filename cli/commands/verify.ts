import { X509Certificate } from 'node:crypto';
import { InputError } from '../../shared/errors.ts';
import { oneLine, plural } from '../../shared/text.ts';
import { checkBundle } from '../bundle/check.ts';
import { readBundle } from '../bundle/read.ts';
import type { ExitCode } from '../exit.ts';
import { EXIT } from '../exit.ts';
import { paint, printJson, printLines } from '../output/text.ts';
import { readUserText } from '../user-files.ts';

const MAX_LISTED = 20;

export async function verify(bundle: string, flags: { ca?: string; json?: boolean }): Promise<ExitCode> {
  const caFile = flags.ca ?? process.env.GPUGATE_CA;
  if (!caFile)
    throw new InputError("give --ca, or set GPUGATE_CA, to the server's ca.pem. A bundle cannot vouch for itself");
  const ca = certificateIn(caFile);
  const { problems, manifest } = checkBundle(await readBundle(bundle), ca);
  const { files = {}, format: _, ...head } = manifest ?? {};
  const fileCount = Object.keys(files).length;

  if (flags.json)
    printJson({
      intact: problems.length === 0,
      problems,
      ...(problems.length === 0 && { ...head, files: fileCount }),
      caFingerprint: ca.fingerprint256,
    });
  else if (manifest && problems.length === 0) {
    printLines([
      `${paint('pass', 'INTACT')}: ${plural(fileCount, 'file')}, as the server signed them at ${manifest.signedAt}.`,
      `  ${oneLine(manifest.title)}: ${manifest.accepted ? 'accepted' : 'not accepted'}${manifest.simulated ? ' (simulated)' : ''}`,
      `  CA ${ca.fingerprint256}`,
    ]);
  } else {
    const more = problems.length > MAX_LISTED ? [`and ${problems.length - MAX_LISTED} more`] : [];
    printLines([
      `${paint('fail', 'NOT INTACT')}: do not rely on this bundle.`,
      ...[...problems.slice(0, MAX_LISTED), ...more].map((line) => `  ${oneLine(line)}`),
    ]);
  }
  return problems.length === 0 ? EXIT.ok : EXIT.failed;
}

function certificateIn(file: string): X509Certificate {
  const text = readUserText(file);
  try {
    return new X509Certificate(text);
  } catch {
    throw new InputError(`${file} is not a certificate; give the server's ca.pem`);
  }
}
