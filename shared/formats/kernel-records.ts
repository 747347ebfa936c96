export interface KernelRecord {
  /** The line as a person would want it quoted. Any timestamp or syslog prefix is still on it. */
  text: string;
  uptimeUs: number | null;
  repeats: number;
}

const KMSG = /(?:^| )\d{1,4},\d{1,20},(\d{1,15}),[-c+][^;\s]{0,80};/;
const UPTIME = /\[ {0,8}(\d{1,9})\.(\d{3,9})(?: <[ \d.]{1,20}>)?\]/;
const OTHER_PROGRAM = /\d\d:\d\d:\d\d\S{0,16} [\w.-]{1,64} (?:(?!kernel)[\w.-]{1,64}\[\d{1,8}\]|sudo):/;
const REPEATED = /message repeated (\d{1,9}) times:/;
const PREFIX_LENGTH = 200;

/** One line of dmesg, syslog or /dev/kmsg. Null for a syslog line of another program, which may only quote the kernel. */
export function readKernelRecord(line: string): KernelRecord | null {
  const start = line.slice(0, PREFIX_LENGTH);
  const kmsg = KMSG.exec(start);
  if (kmsg) {
    const text = line
      .slice(kmsg.index + kmsg[0].length)
      .replace(/\\x([0-9a-f]{2})/g, (_escape, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
    return { text, uptimeUs: Number(kmsg[1]), repeats: 1 };
  }
  if (OTHER_PROGRAM.test(start)) return null;
  const [, seconds, fraction = ''] = UPTIME.exec(start) ?? [];
  return {
    text: line,
    uptimeUs: seconds === undefined ? null : Number(seconds) * 1e6 + Number(fraction.padEnd(6, '0').slice(0, 6)),
    repeats: Number(REPEATED.exec(start)?.[1] ?? 1),
  };
}

const KERNEL_MESSAGES = new RegExp(
  [
    String.raw`NVRM: |\bS?Xid \((?:PCI:)?[0-9a-f]{4}|\bkernel: |\[Hardware Error\]|\bEDAC \w{1,20}: |\bLinux version \d`,
    String.raw`\b[a-z][\w-]{1,30} [0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7](?: \w{1,16})?: `, // A driver and its device
    String.raw`\b(?:audit: type=|usb \d+-[\d.]+: |ACPI: |EXT4-fs \(|XFS \(|IPv6: ADDRCONF|nvme nvme\d|Call Trace:)`,
    String.raw`\bnvidia-(?:peermem nv_|(?:uvm|nvlink|modeset|nvswitch\d*): )|: port \d+\(\S{1,16}\) entered |: renamed from `,
  ].join('|'),
);

/** Whether the words are the kernel's. A wall-clock stamp cannot tell, since people put those on anything. */
export const hasKernelMessages = (text: string): boolean => KERNEL_MESSAGES.test(text);

const KERNEL_PREFIX =
  /^(?:(?:<\d{1,3}>)?\[ {0,8}\d{1,9}\.\d{6}[\] ]|\d{1,4},\d{1,20},\d{1,15},[-c+][^;\s]{0,80};|kern {0,4}: ?[a-z]{3,6} {0,4}: )/m;

/** Whether a line starts as only dmesg and /dev/kmsg start theirs. */
export const hasKernelPrefix = (text: string): boolean => KERNEL_PREFIX.test(text);
