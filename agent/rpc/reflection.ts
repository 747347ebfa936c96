import { fromBinary, toBinary } from '@bufbuild/protobuf';
import { FileDescriptorProtoSchema } from '@bufbuild/protobuf/wkt';
import { loadSync, type PackageDefinition } from '@grpc/proto-loader';
import { protoPath as healthProto } from 'grpc-health-check';
import { packageFile } from '../../shared/package-files.ts';

/** The protos that reflection serves. */
export function loadReflectedProtos(): PackageDefinition {
  const definitions = loadSync(['gpugate/v1/agent.proto', 'gpugate/v1/doctor.proto', healthProto], {
    includeDirs: [packageFile('proto')],
    keepCase: true,
  });
  // Every message shares one array of descriptors.
  const lists = new Set(Object.values(definitions).map((each) => each.fileDescriptorProtos));
  for (const list of lists) if (Array.isArray(list)) list.splice(0, list.length, ...list.map(withStandardMapEntries));
  return definitions;
}

/** proto-loader names a map's entry type "Settings" where protoc says "SettingsEntry", and grpcurl then refuses the file. */
function withStandardMapEntries(descriptor: Buffer): Buffer {
  const file = fromBinary(FileDescriptorProtoSchema, descriptor);
  for (const message of file.messageType) {
    for (const entry of message.nestedType.filter(
      ({ options, name }) => options?.mapEntry && !name.endsWith('Entry'),
    )) {
      const field = message.field.find(({ typeName }) => typeName.split('.').at(-1) === entry.name);
      if (!field) continue;
      entry.name = `${field.name.replace(/(?:^|_)(.)/g, (_, letter: string) => letter.toUpperCase())}Entry`;
      field.typeName = entry.name;
    }
  }
  return Buffer.from(toBinary(FileDescriptorProtoSchema, file));
}
