# WorldPlay2 with every stage on B200s: three GPUs for the first world.
defaultWeights: worldplay2-fast
stageDefaults:
  gpuType: b200
  gpus: 1
  resources:
    requests: {cpu: "4", memory: 32Gi}
  sharedMemory: 2Gi
  startupSeconds: 1200
  rollout: {maxSurge: 0, maxUnavailable: 1}  # works without a spare GPU
denoiserPools:
  main:
    weights: worldplay2-fast
    resources:
      requests: {cpu: "8", memory: 96Gi}
    startupSeconds: 3600  # 82 GB at 30 MB/s, and compilation
