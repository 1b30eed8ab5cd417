version: v2
modules:
  - path: protos
lint:
  use:
    - STANDARD
  except:
    # Methods return the bare resource, as Google's API guidelines ask, where buf wants one wrapper for each.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_RESPONSE_STANDARD_NAME
breaking:
  use:
    - FILE
