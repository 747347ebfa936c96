// The format of an evidence bundle: a .tar.gz of one folder, with a signed manifest of its files.
import { z } from 'zod';

export const MANIFEST_FILE = 'manifest.json';
export const SIGNATURE_FILE = 'manifest.sig';
export const SIGNER_FILE = 'signer.pem';
/** Only a certificate with this extended key usage may sign. Agents hold certificates from the same CA. */
export const CODE_SIGNING_OID = '1.3.6.1.5.5.7.3.3';

export const manifestSchema = z.object({
  format: z.literal('gpugate-bundle-1'),
  title: z.string(),
  accepted: z.boolean(),
  simulated: z.boolean(),
  signedAt: z.iso.datetime(),
  /** Each file's SHA-256, by its path in the folder. */
  files: z.record(z.string(), z.string()),
});
export type Manifest = z.infer<typeof manifestSchema>;

// The manifest covers the files. The seal covers the archive's own bytes, which could otherwise change unseen. It is
// a second, empty gzip member, with a signature of all before it as its comment, so tar still reads the bundle.
const SEAL_HEAD = Buffer.concat([
  Buffer.from([0x1f, 0x8b, 8, 0x10, 0, 0, 0, 0, 0, 0xff]),
  Buffer.from('gpugate seal '),
]);
const SEAL_TAIL = Buffer.from([0, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
const SIGNATURE_BYTES = 64;
export const SEAL_BYTES = SEAL_HEAD.length + 2 * SIGNATURE_BYTES + SEAL_TAIL.length;
/** A signature of fixed length. */
export const SEAL_ENCODING = 'ieee-p1363';

export const sealOf = (signature: Buffer): Buffer =>
  Buffer.concat([SEAL_HEAD, Buffer.from(signature.toString('hex')), SEAL_TAIL]);

/** Null unless the bytes are exactly a seal. */
export function signatureIn(seal: Buffer): Buffer | null {
  const signature = Buffer.from(
    seal.toString('latin1', SEAL_HEAD.length, SEAL_HEAD.length + 2 * SIGNATURE_BYTES),
    'hex',
  );
  return signature.length === SIGNATURE_BYTES && sealOf(signature).equals(seal) ? signature : null;
}
