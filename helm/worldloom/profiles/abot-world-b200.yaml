# ABot-World with all three stages on one B200, for every two worlds.
defaultWeights: abot-world
stageDefaults:
  gpuType: b200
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
    slots: 2
    settings: {cache-gib: 32}  # leaves the other stages room, whichever restarts first
    resources:
      requests: {cpu: "12", memory: 64Gi}
