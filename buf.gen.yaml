version: v2
clean: true
plugins:
  - local: node_modules/.bin/protoc-gen-ts_proto
    out: shared/gen
    opt:
      - outputServices=grpc-js
      - env=node
      - forceLong=number
      - oneof=unions
      - outputJsonMethods=false
      - outputPartialMethods=false
      - importSuffix=.ts
      - esModuleInterop=true
      - annotateFilesWithVersion=false
