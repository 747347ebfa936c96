// Python's pickle, for plain data alone. It has no opcode that names a class or calls anything, so it can run nothing.

const OPCODE = {
  PROTO: 0x80,
  STOP: 0x2e,
} as const;

export const isPickle = (bytes: Uint8Array): boolean =>
  bytes[0] === OPCODE.PROTO && [2, 3, 4, 5].includes(bytes[1] ?? 0);

/** Tuples become arrays, and integers beyond 53 bits lose their last digits. Throws for anything else. */
export function parsePickle(bytes: Buffer): unknown {
  const stack: unknown[] = [];
  const marks: number[] = [];
  const memo = new Map<number, unknown>();
  let at = 0;

  function take(count: number): Buffer {
    if (at + count > bytes.length) throw new Error('the pickle is cut off');
    at += count;
    return bytes.subarray(at - count, at);
  }
  const unsigned = (size: number) => take(size).readUIntLE(0, size);
  const push = (value: unknown) => void stack.push(value);
  const text = (size: number) => push(take(unsigned(size)).toString());
  const last = (count: number) => stack.splice(stack.length - count);
  const sinceMark = () => stack.splice(marks.pop() ?? stack.length);

  function long(): void {
    const digits = take(unsigned(1));
    push(Number(BigInt.asIntN(8 * digits.length, BigInt(`0x0${Buffer.from(digits).reverse().toString('hex')}`))));
  }

  function append(items: unknown[]): void {
    const list = stack.at(-1);
    if (!Array.isArray(list)) throw new Error('the pickle is damaged');
    for (const item of items) list.push(item);
  }

  function set(items: unknown[]): void {
    const dict = stack.at(-1);
    if (typeof dict !== 'object' || dict === null || Array.isArray(dict)) throw new Error('the pickle is damaged');
    for (let index = 0; index < items.length; index += 2) {
      const key = items[index];
      if (typeof key === 'string' || typeof key === 'number') Reflect.set(dict, key, items[index + 1]);
    }
  }

  const steps: Record<number, () => unknown> = {
    [OPCODE.PROTO]: () => take(1),
    149: /* FRAME */ () => take(8),
    40: /* MARK */ () => marks.push(stack.length),
    78: /* NONE */ () => push(null),
    136: /* NEWTRUE */ () => push(true),
    137: /* NEWFALSE */ () => push(false),
    75: /* BININT1 */ () => push(unsigned(1)),
    77: /* BININT2 */ () => push(unsigned(2)),
    74: /* BININT */ () => push(take(4).readInt32LE()),
    138: /* LONG1 */ long,
    71: /* BINFLOAT */ () => push(take(8).readDoubleBE()),
    140: /* SHORT_BINUNICODE */ () => text(1),
    88: /* BINUNICODE */ () => text(4),
    125: /* EMPTY_DICT */ () => push(Object.create(null)),
    93: /* EMPTY_LIST */ () => push([]),
    41: /* EMPTY_TUPLE */ () => push([]),
    133: /* TUPLE1 */ () => push(last(1)),
    134: /* TUPLE2 */ () => push(last(2)),
    135: /* TUPLE3 */ () => push(last(3)),
    116: /* TUPLE */ () => push(sinceMark()),
    97: /* APPEND */ () => append(last(1)),
    101: /* APPENDS */ () => append(sinceMark()),
    115: /* SETITEM */ () => set(last(2)),
    117: /* SETITEMS */ () => set(sinceMark()),
    148: /* MEMOIZE */ () => memo.set(memo.size, stack.at(-1)),
    113: /* BINPUT */ () => memo.set(unsigned(1), stack.at(-1)),
    114: /* LONG_BINPUT */ () => memo.set(unsigned(4), stack.at(-1)),
    104: /* BINGET */ () => push(memo.get(unsigned(1))),
    106: /* LONG_BINGET */ () => push(memo.get(unsigned(4))),
  };

  for (let opcode = unsigned(1); opcode !== OPCODE.STOP; opcode = unsigned(1)) {
    const step = steps[opcode];
    if (!step) throw new Error(`the pickle holds more than plain data (opcode 0x${opcode.toString(16)})`);
    step();
  }
  return stack.pop();
}
