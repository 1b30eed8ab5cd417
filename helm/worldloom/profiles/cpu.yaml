# pocket on CPUs, with its own small stores: for kind or minikube. Anyone who reaches its Service may do anything.
images:
  stage: {repository: worldloom-stage-cpu}
builtInStores: {enabled: true}
access: {allowUnauthenticated: true}
router:
  resources:
    requests: {cpu: 100m, memory: 256Mi}
stageDefaults:
  resources:
    requests: {cpu: 200m, memory: 512Mi}
    limits: {memory: 3Gi}
  drainSeconds: 30
encoder:
  resources:
    limits: {memory: 8Gi}  # with every model of `stories` loaded
weights:
  pocket: {accessMode: ReadWriteOnce}
denoiserPools:
  main:
    settings: {cache-gib: 1}
