/** `application`: a job's own bug, which never counts against a node. */
export type XidClass = 'application' | 'notice' | 'reset' | 'reboot';

const TABLE: [XidClass, meaning: string, ...codes: number[]][] = [
  ['application', 'graphics engine exception', 13],
  ['application', 'memory page fault', 31],
  ['application', 'a channel was stopped', 43],
  ['application', 'clean-up after an earlier error or a killed job', 45],
  ['application', 'video or class error', 68, 69],
  ['notice', 'a memory row was marked for remapping', 63],
  ['notice', 'a high rate of corrected memory errors', 92],
  ['notice', 'a memory error, contained to one job', 94],
  ['reset', 'the GPU stopped processing', 46],
  ['reset', 'double-bit memory error', 48],
  ['reset', 'an internal microcontroller halted', 62],
  ['reset', 'a memory row could not be remapped', 64],
  ['reset', 'NVLink error', 74, 144, 145, 146, 147, 148, 149, 150, 155],
  ['reset', 'an uncontained memory error', 95],
  ['reset', 'context switch timeout', 109],
  ['reset', 'security fault', 110],
  ['reset', "the GPU's system processor failed or timed out", 119, 120],
  ['reset', 'link training failed', 136],
  ['reset', 'an unrecovered memory error', 140],
  ['reset', 'the GPU failed to initialise', 143],
  ['reset', 'the driver asks for a recovery action', 154],
  ['reset', 'a resource was retired', 156],
  ['reset', 'fatal timeout', 158],
  ['reboot', 'the GPU fell off the bus', 79],
];

/** Classed by NVIDIA's Xid catalogue. A code that is not here is a notice. */
export const XIDS = new Map(
  TABLE.flatMap(([kind, meaning, ...codes]) => codes.map((code) => [code, { kind, meaning }] as const)),
);
