# WorldPlay2 with B200s that only denoise, four for every three worlds. Four H20s decode each world, and one encodes.
defaultWeights: worldplay2-fast
stageDefaults:
  gpuType: h20
  gpus: 1
  resources:
    requests: {cpu: "4", memory: 32Gi}
  sharedMemory: 2Gi
  startupSeconds: 1200
  rollout: {maxSurge: 0, maxUnavailable: 1}  # works without a spare GPU
decoder:
  gpus: 4
  sharedMemory: 8Gi
denoiserPools:
  main:
    weights: worldplay2-fast
    gpuType: b200
    gpus: 4
    resources:
      requests: {cpu: "16", memory: 192Gi}
    sharedMemory: 8Gi
    startupSeconds: 3600  # 82 GB at 30 MB/s, and compilation
