import { verify, X509Certificate } from 'node:crypto';
import type { Manifest } from '../../shared/bundle.ts';
import { CODE_SIGNING_OID, MANIFEST_FILE, manifestSchema, SIGNATURE_FILE, SIGNER_FILE } from '../../shared/bundle.ts';
import { unique } from '../../shared/collections.ts';
import { InputError } from '../../shared/errors.ts';
import { tryParseJson } from '../../shared/formats/json.ts';
import type { BundleContents } from './read.ts';

/** No problems means that every byte is as a signer of this CA left it. */
export function checkBundle(
  contents: BundleContents,
  ca: X509Certificate,
): { problems: string[]; manifest?: Manifest } {
  const refused = (problem: string) => ({ problems: unique([...contents.problems, problem]) });
  const [text, signature, pem] = [MANIFEST_FILE, SIGNATURE_FILE, SIGNER_FILE].map((name) => contents.signed.get(name));
  if (!text || !signature || !pem) return refused('its manifest, or the signature of that, is missing');

  const signer = certificateOf(pem);
  if (!signer) return refused(`${SIGNER_FILE} is not as it was issued`);
  if (!signer.checkIssued(ca) || !signer.verify(ca.publicKey))
    return refused('it was not signed by the server that has this CA');
  // Node gives the extended key usage under this name.
  if (!signer.keyUsage?.includes(CODE_SIGNING_OID))
    return refused('it was signed with a certificate that may not sign bundles');
  if (!verify('sha256', text, signer.publicKey, signature))
    return refused(`${MANIFEST_FILE} is not the one that was signed`);
  const manifest = manifestSchema.safeParse(tryParseJson(text.toString())).data;
  if (!manifest) throw new InputError('the bundle is signed, but in a format that only a newer gpugate reads');

  const listed = new Map(Object.entries(manifest.files));
  const problems = [
    ...contents.problems,
    ...[...listed].flatMap(([path, hash]) =>
      contents.hashes.get(path) === hash ? [] : `${path} ${contents.hashes.has(path) ? 'has changed' : 'is missing'}`,
    ),
    ...[...contents.hashes.keys()].flatMap((path) => (listed.has(path) ? [] : `${path} was added`)),
  ];
  if (problems.length === 0 && contents.isSealedBy?.(signer.publicKey) === false)
    problems.push(
      'its files match the manifest, but the archive around them has changed; if it was packed again, verify its folder',
    );
  return { problems: unique(problems), manifest };
}

/** PEM allows several spellings of one certificate, and a bundle has only this one. */
function certificateOf(pem: Buffer): X509Certificate | null {
  try {
    const certificate = new X509Certificate(pem);
    return certificate.toString() === pem.toString() ? certificate : null;
  } catch {
    return null;
  }
}
