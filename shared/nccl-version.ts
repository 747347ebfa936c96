/** The code gave the minor version one digit until 2.8, and two since. */
export function ncclVersionOf(code: number): string {
  const major = code < 10_000 ? 1000 : 10_000;
  return `${Math.floor(code / major)}.${Math.floor((code % major) / 100)}.${code % 100}`;
}
