import { setFlagsFromString } from 'node:v8';

/** With plenty of memory, V8 lets the heap grow to four times what is live before it collects. A large run would then take gigabytes. */
export const keepHeapTight = (): void => setFlagsFromString('--heap-growing-percent=20');
