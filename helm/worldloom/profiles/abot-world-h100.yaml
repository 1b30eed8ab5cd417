# ABot-World with all three stages on one H100, for each world.
defaultWeights: abot-world
stageDefaults:
  gpuType: h100
  gpus: 1
  resources:
    requests: {cpu: "4", memory: 32Gi}
  sharedMemory: 2Gi
  startupSeconds: 1500  # 25 GB at 30 MB/s, and compilation
  rollout: {maxSurge: 0, maxUnavailable: 1}  # works without a spare GPU
denoiserPools:
  main:
    weights: abot-world
    colocate: [encoder, decoder]
    slots: 1
    settings: {cache-gib: 16}  # leaves the other stages room, whichever restarts first
    resources:
      requests: {cpu: "10", memory: 64Gi}
