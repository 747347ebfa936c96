const EXTENDED_START = 0x100;
const EXTENDED_END = 0x1000;
const ACS_ID = 0x000d;
const ACS_CONTROL_OFFSET = 6;
const REQUEST_OR_COMPLETION_REDIRECT = 0b1100;

/** Whether ACS redirects peer traffic. Only root can read the whole space, and a short read means unknown, not off. */
export function acsRedirectsIn(config: Buffer | undefined): boolean | null {
  if (!config || config.length < EXTENDED_END) return null;
  const seen = new Set<number>();
  for (let offset = EXTENDED_START; offset >= EXTENDED_START && offset + 8 <= EXTENDED_END && !seen.has(offset); ) {
    seen.add(offset);
    const header = config.readUInt32LE(offset);
    if (header === 0xffff_ffff) return null;
    if ((header & 0xffff) === ACS_ID)
      return (config.readUInt16LE(offset + ACS_CONTROL_OFFSET) & REQUEST_OR_COMPLETION_REDIRECT) !== 0;
    offset = (header >>> 20) & ~3;
  }
  return false;
}
