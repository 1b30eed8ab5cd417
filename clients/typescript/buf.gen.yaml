version: v2
clean: true
plugins:
  - local: node_modules/.bin/protoc-gen-es
    out: src/gen
    opt: [target=ts, import_extension=js]
inputs:
  - directory: ../../protos
  # The details of an error. The Makefile copies these two files out of the googleapis-common-protos package.
  - directory: ../../build/google-protos
    types: [google.rpc.Status, google.rpc.ErrorInfo, google.rpc.RetryInfo]
