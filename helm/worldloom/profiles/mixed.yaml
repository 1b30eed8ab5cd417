# WorldPlay2 with the denoiser on a B200, and the encoder and decoder on H20s.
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
    resources:
      requests: {cpu: "8", memory: 96Gi}
    startupSeconds: 3600  # 82 GB at 30 MB/s, and compilation
