import { fromBinary } from '@bufbuild/protobuf';
import { FileDescriptorProtoSchema } from '@bufbuild/protobuf/wkt';
import { expect, test } from 'vitest';
import { loadReflectedProtos } from '../../agent/rpc/reflection.ts';

test('map entries have the names that grpcurl insists on', () => {
  const files = loadReflectedProtos()['gpugate.v1.NcclSpec'].fileDescriptorProtos.map((bytes) =>
    fromBinary(FileDescriptorProtoSchema, bytes),
  );
  const entries = files.flatMap((file) =>
    file.messageType.flatMap(({ nestedType }) => nestedType.map(({ name }) => name)),
  );
  expect(entries).toEqual(expect.arrayContaining(['NextGpusEntry', 'SettingsEntry', 'StatusesEntry']));
  expect(entries.filter((name) => !name.endsWith('Entry'))).toEqual([]);
});
